#include "ebb/plan/wording.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "ebb/model/hostlist.hpp"
#include "ebb/model/units.hpp"

namespace ebb::plan {
namespace {

std::string in_brackets(const std::string& text) { return text.empty() ? "" : " (" + text + ")"; }

// "small-[1-3]", or "3 small" where the names would fill the line.
std::string subject(const Action& action) {
  constexpr std::size_t longest = 70;
  std::string names = compress_hostlist(action.workers);
  if (names.size() <= longest) return names;
  return action.shape.empty() ? counted(std::ssize(action.workers), "node")
                              : fmt::format("{} {}", action.workers.size(), action.shape);
}

std::string paused_shapes(const Fleet& fleet, Instant now) {
  Names parts;
  for (const auto& shape : fleet.policy().shapes) {
    const ShapeHealth& health = fleet.health(shape.name);
    if (health.paused_until() <= now) continue;
    parts.push_back(fmt::format("{} is tried again in {}, as the last one {}", shape.name,
                                format_duration(health.paused_until() - now), health.problem));
  }
  return parts.empty() ? "the start of its node failed" : join(parts, "; ");
}

std::string needs_of(const Fleet& fleet, std::size_t index) {
  if (fleet.picks_nodes()) return counted(fleet.observation().nodes.requests[index].nodes, "node");
  const Part& part = fleet.observation().demand[index].part;
  Resources total;
  total.add(fleet.observation().needs[part.need].per_piece, part.pieces);
  return describe(total) + (part.min_workers > 1 ? fmt::format(" on {} nodes", part.min_workers) : "");
}

std::string explain_obstacle(const Fleet& fleet, const Plan& plan, std::size_t demand, Obstacle obstacle,
                             Instant now) {
  switch (obstacle) {
    case Obstacle::no_shape:
      if (fleet.policy().shapes.empty()) return "this pool starts no workers";
      return fmt::format("no shape can run it (it needs {})", needs_of(fleet, demand));
    case Obstacle::never_enough:
      return fmt::format("it needs {}, more than this pool can have at once (max is {})",
                         needs_of(fleet, demand), plan.limits.max);
    case Obstacle::no_node:
      return "every node that it could have is in use, drained or quarantined";
    case Obstacle::shape_max:
      return "each shape that fits is at its max";
    case Obstacle::scaler_blind:
      return "the scaler's list cannot be read";
    case Obstacle::unready:
      return "ebb is still finding out which workers exist";
    case Obstacle::backing_off:
      return paused_shapes(fleet, now);
    case Obstacle::cannot_record:
      return "the state database cannot be written";
    case Obstacle::pool_draining:
      return "the pool is being drained";
    case Obstacle::cleaned_up:
      return "the cluster has been cleaned up, and nothing has happened on it since";
    case Obstacle::shared_max:
      return "the clusters of this entry are together at its max";
    case Obstacle::budget:
      return plan.budget + " allows no more workers";
    case Obstacle::pool_max:
      return fmt::format("the pool is at its max of {}", plan.limits.max);
    case Obstacle::per_minute:
      return "starts wait for scale_up.per_minute, or for a provider that throttles";
    case Obstacle::scheduler:
      return fmt::format("the limits have room, and the scheduler has given it no node yet{}",
                         in_brackets(fleet.observation().nodes.requests[demand].reason));
    default:
      return "scale_up.grace has not passed yet";
  }
}

std::string explain_stuck(const Waiting& waiting, Instant now) {
  return fmt::format(
      "it seemed to fit {}, but the scheduler left that idle, so it needs something that ebb cannot "
      "see; no worker is started for it for {}",
      waiting.ignored_worker, format_duration(waiting.futility.until - now));
}

}  // namespace

Event describe(const Action& action, const Fleet& fleet) {
  const auto event = [&](Level level, std::string name, std::string message) {
    return Event{level, std::move(name), std::move(message), action.shape, action.workers};
  };
  const auto any = [&](auto predicate) {
    return std::ranges::any_of(action.workers, [&](const std::string& name) {
      const Worker* worker = fleet.find(name);
      return worker != nullptr && predicate(*worker);
    });
  };
  const auto line = [&](std::string_view verb) {
    return fmt::format("{} {}{}{}", verb, subject(action), action.reason.empty() ? "" : ": ", action.reason);
  };
  switch (action.verb) {
    case Verb::start:
      return event(Level::info, "start",
                   fmt::format("starting {} {} {}", action.workers.size(), action.shape, action.reason));
    case Verb::stop:
      return event(any([](const Worker& w) { return w.retry.failures == 0; }) ? Level::info : Level::debug,
                   "stop", line("stopping"));
    case Verb::drain: {
      // The drain of an empty worker is over at once, and its stop tells the story. One that is tried
      // again after a refusal is no news.
      const bool slow =
          !action.reason.empty() && any([](const Worker& w) { return w.has_work() && !w.refusal; });
      return event(slow ? Level::info : Level::debug, "drain", line("draining"));
    }
    case Verb::keep:
      return event(Level::info, "keep", line("keeping"));
    case Verb::close:
      return event(Level::debug, "close",
                   action.workers.empty() ? "leaving all nodes open" : "keeping closed " + subject(action));
    case Verb::requeue:
      return event(Level::info, "requeue",
                   "powering down, with any waiting job back in the queue: " + subject(action));
    case Verb::give_up:
      return event(Level::warning, "give_up",
                   "giving up, after boot_timeout, the interactive job that waits for " + subject(action));
    case Verb::switch_off:
      return event(Level::debug, "switch_off", "recording as powered down " + subject(action));
    case Verb::ask_plans:
      return event(Level::debug, "ask_plans",
                   "asking the scheduler which closed nodes the waiting jobs need");
    case Verb::repair:
      return event(Level::debug, "repair", "updating the scheduler's record of the nodes");
    case Verb::release:
      return event(Level::info, "release", "opening the nodes that the pool had closed");
    case Verb::admit:
      return event(Level::debug, "admit", "admitting " + subject(action));
    case Verb::forget:
      return event(Level::debug, "forget", "forgetting " + subject(action));
    default:
      return event(Level::debug, "resume_start", "asking what became of the start of " + subject(action));
  }
}

std::string why_waiting(const Fleet& fleet, const Plan& plan, std::size_t index, Instant now) {
  if (index >= plan.fates.size())
    return fleet.blind() ? "the scheduler cannot be read" : "the pool is paused";
  const Fate& fate = plan.fates[index];
  const Demand& demand = fleet.observation().demand[index];
  Names parts;
  const auto add = [&](int count, const std::string& why) {
    parts.push_back(count == demand.count ? why : fmt::format("{} of them: {}", count, why));
  };
  if (fate.on_ready > 0) add(fate.on_ready, "there is room on a running worker");
  if (fate.on_starting > 0) add(fate.on_starting, "workers are starting");
  if (fate.unmet > 0) add(fate.unmet, explain_obstacle(fleet, plan, index, fate.obstacle, now));
  if (fate.stuck > 0) add(fate.stuck, explain_stuck(fleet.waiting()[index], now));
  return join(parts, "; ");
}

std::string why_alive(const Worker& worker, const Verdict& verdict, Instant now) {
  std::string why(verdict.why);
  if (worker.gate() == Gate::fenced) why += fmt::format(" ({})", worker.member->note);
  if (!worker.in_service()) {
    why += fmt::format(" ({})", worker.stop_reason);
  } else if (!worker.must_leave.empty()) {
    why += fmt::format(" ({})", worker.must_leave);
  }
  if (verdict.until != never)
    why +=
        fmt::format("; stops in {}{}", verdict.wanted ? "about " : "", format_duration(verdict.until - now));
  if (!worker.remark.empty()) why += "; " + worker.remark;
  if (!worker.problem.empty()) why += "; " + worker.problem;
  return why;
}

std::vector<Notice> notices(const Fleet& fleet, const Plan& plan, Instant now) {
  std::vector<Notice> all = plan.notices;
  const Observation& observation = fleet.observation();
  all.insert(all.end(), observation.notices.begin(), observation.notices.end());
  // One line for each cause, on the first work that it holds up.
  const auto add = [&](std::string_view key, std::size_t index) {
    if (std::ranges::find(all, key, &Notice::key) != all.end()) return;
    all.push_back({std::string(key), fmt::format("{} cannot be served: {}", observation.demand[index].id,
                                                 why_waiting(fleet, plan, index, now))});
  };
  for (std::size_t i = 0; i < plan.fates.size(); ++i) {
    const Fate& fate = plan.fates[i];
    if (fate.stuck > 0) add("stuck", i);
    if (fate.obstacle == Obstacle::no_shape && !fleet.policy().shapes.empty()) add("no_shape", i);
    if (fate.obstacle == Obstacle::never_enough) add("never_enough", i);
  }
  return all;
}

}  // namespace ebb::plan
