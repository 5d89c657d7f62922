#include "client.hpp"

#include "ebb/cost/calendar.hpp"

namespace ebb::ec2 {
namespace {

constexpr std::size_t connections = 8;
constexpr Duration first_pause = 250ms;
constexpr int throttled_tries = 5;
// Credentials that name no end may be changed in their files.
constexpr Millis longest_use = 5min / 1ms;
constexpr Millis renewal_margin = 5min / 1ms;
constexpr Millis retry_renewal_after = 10s / 1ms;

}  // namespace

Task<> Client::log_in() {
  const io::Slots::Slot turn = co_await logging_in_.wait();
  const Millis now = cost::to_millis(io::moment().wall);
  if (now < renew_at_) co_return;
  if (!http_) {
    region_ = co_await find_region(access_);
    http_ = Profile(access_.profile).client_for("ec2", region_, connections);
  }
  try {
    login_ = co_await find_login(access_, region_);
  } catch (const Failure&) {
    // The old ones serve until they expire.
    if (login_.credentials.expires_at.value_or(0) <= now) throw;
    renew_at_ = std::min(now + retry_renewal_after, login_.credentials.expires_at.value_or(0));
    co_return;
  }
  const auto end = login_.credentials.expires_at;
  renew_at_ = end ? *end - std::min(renewal_margin, (*end - now) / 2) : now + longest_use;
}

Task<std::string> Client::call(std::string action, Query query) {
  query.insert({{"Action", action}, {"Version", "2016-11-15"}});
  bool has_renewed = false;
  for (int throttles = 0;;) {
    while (io::now() < quiet_until_) co_await io::sleep_until(quiet_until_);
    co_await log_in();
    try {
      std::optional<Signer> signer = Signer{"ec2", region_, login_.credentials};
      co_return co_await send_query(http_.value(), query, std::move(signer));
    } catch (const Refusal& refusal) {
      if (refusal.is_throttling() && ++throttles < throttled_tries)
        quiet_until_ = std::max(quiet_until_, io::now() + first_pause * (1 << (throttles - 1)));
      else if (refusal.blames_credentials() && !std::exchange(has_renewed, true))
        renew_at_ = 0;
      else
        throw;
    }
  }
}

Task<std::string> Client::describe() {
  co_await log_in();
  co_return fmt::format("{}, with credentials from {}", excerpt(region_), login_.source);
}

}  // namespace ebb::ec2
