// Whose fault a failed or lost worker is, and what follows from it.
#include <fmt/core.h>

#include "ebb/model/units.hpp"
#include "fleet.hpp"

namespace ebb::engine {
namespace {

using Outcome = StartResult::Outcome;

constexpr int tries_for_a_job = 2;
constexpr int failed_nodes_that_blame_the_shape = 2;
constexpr int quarantine_in_retries = 20;
constexpr Duration longest_quarantine = 6h;

void tell_failure(Fleet& fleet, const Worker& worker, std::string event, const std::string& what,
                  std::optional<Duration> pause) {
  fleet.experience.health.shapes[worker.shape].problem = what;
  const std::string consequence =
      pause ? fmt::format("; starting no {} for {}", worker.shape, format_duration(*pause)) : "";
  fleet.tell(Level::warning, std::move(event), worker,
             fmt::format("{} {}{}", worker.name, what, consequence));
}

// Returns whether the fault looks like the shape's.
bool quarantine(Fleet& fleet, const Worker& worker) {
  const Instant now = fleet.out.now();
  plan::Health& health = fleet.experience.health;
  int& failed_nodes = health.shapes[worker.shape].failed_nodes;
  if (Backoff& backoff = health.nodes[worker.name].quarantine; !backoff.holds(now)) {
    backoff.fail(now, quarantine_in_retries * worker.rules->scale_up.retry, longest_quarantine);
    ++failed_nodes;
  }
  const bool any_is_left = std::ranges::any_of(fleet.observation.members, [&](const Member& member) {
    return fleet.shape_of_node(&member) == worker.shape && member.gate != Gate::fenced &&
           !health.node(member.name).quarantine.holds(now);
  });
  if (any_is_left) return failed_nodes >= failed_nodes_that_blame_the_shape;
  for (auto& [name, node] : health.nodes) {
    if (node.shape == worker.shape) node.quarantine = {};
  }
  return true;
}

// To move a job resets its submit time, so a start that was refused gets another try first. Returns whether.
bool count_against_node(Fleet& fleet, const Worker& worker, const std::string& what, Outcome outcome) {
  plan::NodeHealth& node = fleet.experience.health.nodes[worker.name];
  node.shape = worker.shape;
  node.problem = what;
  node.wish.first_tried_at = std::min(node.wish.first_tried_at, worker.requested_at);
  const bool tries_again = ++node.wish.failures < tries_for_a_job && worker.holds_up_a_job() &&
                           outcome == Outcome::failed && worker.start.launch == Launch::failed;
  const Duration retry = worker.rules->scale_up.retry;
  node.wish.next_try_at = fleet.out.now() + (tries_again ? std::min<Duration>(1s, retry) : retry);
  return tries_again;
}

}  // namespace

void fail_start(Fleet& fleet, Worker& worker, const std::string& why, Outcome outcome) {
  worker.start.has_failed = true;
  fleet.dismiss(worker, {plan::Cause::start_failed});
  blame(fleet, worker, "failed to start: " + why, outcome);
}

void blame(Fleet& fleet, const Worker& worker, const std::string& what, Outcome outcome) {
  plan::ShapeHealth& shape = fleet.experience.health.shapes[worker.shape];
  const Duration retry = worker.rules->scale_up.retry;
  const bool is_blameless =
      worker.origin >= Origin::adopted && (!worker.is_awaited() || worker.start.launch == Launch::failed);
  std::optional<Duration> pause;
  std::string text = what;
  if (!is_blameless && outcome == Outcome::throttled)
    pause = shape.throttled(worker.requested_at, fleet.out.now(), retry);
  else if (!is_blameless && fleet.picks_nodes() && count_against_node(fleet, worker, what, outcome))
    text += "; trying again";
  else if (!is_blameless && (!fleet.picks_nodes() || outcome != Outcome::failed || quarantine(fleet, worker)))
    pause = shape.start_failed(worker.requested_at, fleet.out.now(), retry);
  tell_failure(fleet, worker, "start_failed", text, pause);
}

void lose(Fleet& fleet, Worker& worker, Presence::Level level, const std::string& why, bool by_own_fault) {
  const bool was_lost = std::exchange(worker.presence.level, level) >= Presence::Level::lost;
  if (was_lost || !worker.in_service() || worker.dismissal || fleet.cluster_is_gone) return;
  if (worker.has_never_joined()) {
    fail_start(fleet, worker, why);
    return;
  }
  plan::ShapeHealth& shape = fleet.experience.health.shapes[worker.shape];
  const auto pause = by_own_fault
                         ? shape.died(worker.requested_at, fleet.out.now(), worker.rules->scale_up.retry)
                         : std::nullopt;
  tell_failure(fleet, worker, "lost", "is lost: " + why, pause);
}

void follow_wishes(Fleet& fleet, Duration blind) {
  const Instant now = fleet.out.now();
  auto& nodes = fleet.experience.health.nodes;
  for (const auto& member : fleet.observation.members) {
    if (member.power != Power::wanted && !member.awaited) {
      if (const auto known = nodes.find(member.name); known != nodes.end()) known->second.wish = {};
    } else if (!fleet.shape_of_node(&member).empty()) {
      plan::NodeHealth::Wish& wish = nodes[member.name].wish;
      wish.since = std::min(wish.since, now);
      wish.first_tried_at = after(wish.first_tried_at, blind);
      wish.for_a_job = wish.for_a_job || member.awaited;
      wish.job_must_stay = wish.job_must_stay && member.awaited;
    }
  }
  std::erase_if(nodes, [&](const auto& entry) {
    return entry.second.wish.since == never && entry.second.quarantine.until + longest_quarantine < now;
  });
}

}  // namespace ebb::engine
