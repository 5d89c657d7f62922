// Whose fault a failed start is, and what follows from it.
#include <fmt/core.h>

#include "ebb/model/units.hpp"
#include "ebb/plan/fleet.hpp"

namespace ebb::plan {
namespace {

using Outcome = StartResult::Outcome;

constexpr int tries_for_a_job = 2;
constexpr int failed_nodes_that_blame_the_shape = 2;
constexpr int quarantine_in_retries = 20;
constexpr Duration longest_quarantine = 6h;

}  // namespace

const NodeHealth& Fleet::node_health(std::string_view node) const {
  static const NodeHealth untried;
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? untried : found->second;
}

Remedy Fleet::remedy_for(std::string_view node, const policy::Shape& shape, Instant now) const {
  const NodeHealth& memory = node_health(node);
  const NodeHealth::Wish& wish = memory.wish;
  if (wish.job_must_stay) {
    const bool overdue = wish.failures > 0 && now >= wish.first_tried_at + shape.scale_up.boot_timeout;
    return overdue ? Remedy::give_up : Remedy::start;
  }
  // An admin who powers a node up may have mended it.
  if (!wish.for_a_job) return Remedy::start;
  const bool hopeless = memory.quarantine.holds(now) || health(shape.name).paused_until() > now;
  return hopeless ? Remedy::requeue : Remedy::start;
}

void Fleet::fail_start(Worker& worker, const std::string& why, Instant now, Outcome outcome) {
  if (worker.must_leave.empty()) worker.must_leave = "its start failed";
  worker.start_failed = true;
  record(worker, now);
  blame(worker, "failed to start: " + why, now, outcome);
}

void Fleet::blame(const Worker& worker, const std::string& what, Instant now, Outcome outcome) {
  const bool is_awaited = worker.member != nullptr && worker.member->awaited;
  if (worker.adopted && (!is_awaited || worker.launch == Launch::failed)) {
    tell_failure(worker, "start_failed", what, std::nullopt);
    return;
  }
  ShapeHealth& health = health_[worker.shape];
  const Duration retry = worker.rules->scale_up.retry;
  if (outcome == Outcome::throttled) {
    tell_failure(worker, "start_failed", what, health.throttled(worker.requested_at, now, retry));
    return;
  }

  if (picks_nodes()) {
    NodeHealth& memory = nodes_[worker.name];
    memory.shape = worker.shape;
    memory.problem = what;
    memory.wish.first_tried_at = std::min(memory.wish.first_tried_at, worker.requested_at);
    // To move a job resets its submit time, so a start that was refused gets another try first.
    const bool tries_again = ++memory.wish.failures < tries_for_a_job && is_awaited &&
                             outcome == Outcome::failed && worker.launch == Launch::failed &&
                             !worker.joined();
    memory.wish.next_try_at = now + (tries_again ? std::min<Duration>(1s, retry) : retry);
    if (tries_again) {
      tell_failure(worker, "start_failed", what + "; trying again", std::nullopt);
      return;
    }
    if (outcome == Outcome::failed) {
      tell_failure(worker, "start_failed", what, quarantine(worker, now));
      return;
    }
  }
  tell_failure(worker, "start_failed", what, health.start_failed(worker.requested_at, now, retry));
}

// Returns the pause of its shape, if the fault looks like the shape's.
std::optional<Duration> Fleet::quarantine(const Worker& worker, Instant now) {
  ShapeHealth& health = health_[worker.shape];
  const Duration retry = worker.rules->scale_up.retry;
  Backoff& backoff = nodes_[worker.name].quarantine;
  if (!backoff.holds(now)) {
    backoff.fail(now, quarantine_in_retries * retry, longest_quarantine);
    ++health.failed_nodes;
  }
  const bool none_is_left = std::ranges::none_of(observation_.members, [&](const Member& member) {
    return fixed_shape_of(&member) == worker.shape && member.gate != Gate::fenced &&
           !node_health(member.name).quarantine.holds(now);
  });
  if (none_is_left) {
    for (auto& [name, memory] : nodes_) {
      if (memory.shape == worker.shape) memory.quarantine = {};
    }
  } else if (health.failed_nodes < failed_nodes_that_blame_the_shape) {
    return std::nullopt;
  }
  return health.start_failed(worker.requested_at, now, retry);
}

void Fleet::follow_wishes(Duration blind) {
  const Instant now = observation_.ended;
  for (const auto& member : observation_.members) {
    if (member.power != Power::wanted && !member.awaited) {
      if (const auto known = nodes_.find(member.name); known != nodes_.end()) known->second.wish = {};
    } else if (!fixed_shape_of(&member).empty()) {
      NodeHealth::Wish& wish = nodes_[member.name].wish;
      wish.since = std::min(wish.since, now);
      if (wish.first_tried_at != never) wish.first_tried_at += blind;
      wish.for_a_job = wish.for_a_job || member.awaited;
      wish.job_must_stay = wish.job_must_stay && member.awaited;
    }
  }
  std::erase_if(nodes_, [&](const auto& entry) {
    return entry.second.wish.since == never && entry.second.quarantine.until + longest_quarantine < now;
  });
}

}  // namespace ebb::plan
