#include "engine/fair_shares.hpp"

#include <functional>
#include <queue>
#include <tuple>

namespace ebb::engine {

FairShares share_fairly(const std::vector<Claim>& claims, double amount) {
  FairShares shares{std::vector<std::int64_t>(claims.size()), amount};
  using Rank = std::tuple<bool, double, bool, std::size_t>;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> next;
  const auto line_up = [&](std::size_t index) {
    const Claim& claim = claims[index];
    const std::int64_t has = shares.workers[index];
    if (has < claim.usable || has < claim.held)
      next.emplace(has >= claim.usable, static_cast<double>(has) * claim.unit / claim.weight,
                   has >= claim.held, index);
  };
  for (std::size_t i = 0; i < claims.size(); ++i) {
    if (claims[i].unit > 0) line_up(i);
  }
  while (!next.empty()) {
    const std::size_t index = std::get<std::size_t>(next.top());
    next.pop();
    if (claims[index].unit > shares.left + 1e-9) continue;
    shares.left -= claims[index].unit;
    ++shares.workers[index];
    line_up(index);
  }
  return shares;
}

}  // namespace ebb::engine
