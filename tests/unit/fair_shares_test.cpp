#include "engine/fair_shares.hpp"

#include <numeric>

#include "check.hpp"
#include "property.hpp"

namespace ebb::test {

TEST_CASE("shares are equal for equal weights, and what one cannot use goes to the others") {
  using Workers = std::vector<std::int64_t>;
  CHECK(engine::share_fairly({{1, 1, 10, 99}, {1, 1, 0, 1}, {1, 1, 0, 99}}, 10).workers == Workers{5, 1, 4});
  CHECK(engine::share_fairly({{2, 1, 0, 99}, {1, 1, 9, 99}}, 9).workers == Workers{6, 3});
  CHECK(engine::share_fairly({{1, 2, 0, 99}, {1, 1, 0, 99}}, 8).workers == Workers{2, 4});
  CHECK(engine::share_fairly({{1, 1, 4, 0}, {1, 1, 0, 3}}, 4).workers == Workers{1, 3});
}

TEST_CASE("fair shares keep within the limit, and stay as they are once they are held") {
  CHECK(holds("shares", [] {
    std::vector<engine::Claim> claims(static_cast<std::size_t>(pick(1, 8)));
    for (auto& claim : claims) claim = {static_cast<double>(pick(1, 3)), 1, pick(0, 9), pick(0, 9)};
    const int amount = pick(0, 30);
    const auto shares = engine::share_fairly(claims, amount).workers;
    RC_ASSERT(std::reduce(shares.begin(), shares.end()) <= amount);
    for (std::size_t i = 0; i < claims.size(); ++i) claims[i].held = shares[i];
    RC_ASSERT(engine::share_fairly(claims, amount).workers == shares);
  }));
}

}  // namespace ebb::test
