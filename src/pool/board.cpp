#include "ebb/pool/board.hpp"

#include <algorithm>

namespace ebb::pool {

bool Board::has_others(const policy::Pool& pool) const {
  return pool.probe->shares_demand && postings_.contains(pool.name) &&
         std::ranges::any_of(postings_, [&](const auto& entry) {
           return entry.first != pool.name && entry.second.scheduler == pool.probe->identity;
         });
}

void Board::post(const plan::Fleet& fleet, const plan::Plan& plan, double lowest_price,
                 std::function<void(bool)> wake) {
  const policy::Pool& pool = fleet.policy();
  if (!pool.probe->shares_demand) return;
  Posting fresh{pool.probe->identity, lowest_price, fleet.observation().began, {}, std::move(wake)};
  const auto& demand = fleet.observation().demand;
  if (fleet.has_failed_to_read() || plan.fates.size() != demand.size()) fresh.read_at = never;
  for (std::size_t i = 0; has_others(pool) && i < plan.fates.size(); ++i) {
    // A pool that cannot tell yet what it could start has not had its pick.
    if (plan.fates[i].obstacle == plan::Obstacle::unready)
      fresh.read_at = long_ago;
    else
      fresh.serving[demand[i].id] = plan.fates[i].on_starting + plan.fates[i].on_ready;
  }
  Posting& posting = postings_[pool.name];
  // Work that has begun to run stays served until the other pools have seen that too.
  for (const auto& [name, other] : postings_) {
    if (name == pool.name || fresh.read_at == never || fresh.read_at == long_ago) continue;
    for (const auto& served : posting.serving) {
      if (served.second > 0 && other.serving.contains(served.first)) fresh.serving.insert(served);
    }
  }
  const bool changed = posting.serving != fresh.serving || posting.read_at != fresh.read_at;
  posting = std::move(fresh);
  for (const auto& [name, other] : postings_) {
    if (changed && name != pool.name && other.scheduler == posting.scheduler) other.wake(false);
  }
}

void Board::withdraw(const std::string& pool) { postings_.erase(pool); }

int Board::left_to_others(const policy::Pool& pool, const Demand& demand, Instant since) const {
  int taken = 0;
  for (const auto& [name, other] : postings_) {
    if (name == pool.name || other.scheduler != pool.probe->identity) continue;
    const auto serving = other.serving.find(demand.id);
    if (serving != other.serving.end()) {
      taken += serving->second;
    } else if (other.read_at < since &&
               std::pair(other.price, name) < std::pair(postings_.at(pool.name).price, pool.name)) {
      if (other.read_at != long_ago) other.wake(true);
      return demand.count;
    }
  }
  return std::min(taken, demand.count);
}

}  // namespace ebb::pool
