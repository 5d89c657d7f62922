#include "ebb/plan/waiting.hpp"

#include <utility>

namespace ebb::plan {
namespace {

constexpr Duration first_futility_pause = 10min;
constexpr Duration longest_futility_pause = 6h;
constexpr Duration pause_if_moving = 30s;

void recount(Waiting& waiting, int count, Instant now) {
  if (count == waiting.count) return;
  waiting.count = count;
  waiting.changed_at = now;
  if (count >= waiting.stuck) return;
  // Work that is being served after all may not be as stuck as it looked.
  waiting.stuck = count;
  Backoff& futility = waiting.futility;
  futility.until =
      std::min(futility.until, futility.failed_at + pause_if_moving * futility.failures * futility.failures);
}

}  // namespace

void Waiting::judge_afresh() {
  offered_since = never;
  wants_own_worker = false;
  stuck = 0;
  futility = {};
}

void WaitingList::judge_afresh() {
  for (auto& [id, waiting] : by_id_) waiting.judge_afresh();
}

void WaitingList::update(const Observation& observation, Duration blind) {
  ++updates_;
  current_.clear();
  for (const auto& demand : observation.demand) {
    const auto [entry, added] = by_id_.try_emplace(demand.id);
    Waiting& waiting = entry->second;
    if (added) waiting.since = observation.ended;
    if (blind > 0s) waiting.offered_since = never;
    if (std::exchange(waiting.revision, demand.revision) != demand.revision) waiting.judge_afresh();
    recount(waiting, demand.count, observation.ended);
    waiting.seen_in = updates_;
    current_.push_back(&waiting);
  }
  if (by_id_.size() == current_.size()) return;
  // A scheduler's reasons come and go, and futile work must not look new each time.
  for (const auto& blocked : observation.blocked) {
    const auto found = by_id_.find(blocked.id);
    if (found != by_id_.end() && found->second.stuck > 0) found->second.seen_in = updates_;
  }
  std::erase_if(by_id_, [&](const auto& entry) { return entry.second.seen_in != updates_; });
}

void WaitingList::note(const std::vector<DemandStatus>& statuses, Instant now) {
  for (std::size_t i = 0; i < current_.size(); ++i) {
    Waiting& waiting = *current_[i];
    const bool offered = i < statuses.size() && statuses[i].on_ready > 0;
    waiting.offered_since = offered ? std::min(waiting.offered_since, now) : never;
    if (!offered) continue;
    if (!statuses[i].ignored_worker.empty()) {
      waiting.ignored_worker = statuses[i].ignored_worker;
      waiting.stuck = waiting.count;
      waiting.futility.fail(now, first_futility_pause, longest_futility_pause);
      waiting.offered_since = never;
    } else if (statuses[i].doubt_shared_capacity) {
      waiting.wants_own_worker = true;
      waiting.offered_since = never;
    }
  }
}

}  // namespace ebb::plan
