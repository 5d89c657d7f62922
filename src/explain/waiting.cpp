#include <algorithm>

#include <fmt/core.h>

#include "ebb/explain/explain.hpp"
#include "ebb/model/units.hpp"

namespace ebb::explain {
namespace {

using plan::Obstacle;
using plan::Quota;
using plan::Situation;

// "the pool's budget of 50 per hour".
std::string label_of(const Quota& budget) {
  if (budget.payer)
    return fmt::format("the budget of {} {} ({} per {})", name_of(budget.payer->kind),
                       excerpt(budget.payer->name, 64), budget.amount, period_of(budget));
  return fmt::format("{} budget of {} per {}",
                     budget.scope == Quota::Scope::overall ? "the overall" : "the pool's", budget.amount,
                     period_of(budget));
}

const Submitter& submitter_of(const Situation& situation, std::size_t demand) {
  const auto& requests = situation.observation.nodes.requests;
  return requests.empty() ? situation.policy.submitter : requests[demand].submitter;
}

const Quota& tightest_budget(const Situation& situation) {
  return *std::ranges::min_element(situation.quotas, {}, [](const Quota& quota) {
    return std::pair(quota.counts_workers(), quota.room());
  });
}

std::string paused_shapes(const Situation& situation) {
  Names parts;
  for (const auto& shape : situation.policy.shapes) {
    const plan::ShapeHealth& health = situation.experience.health.shape(shape.name);
    if (health.paused_until() <= situation.now.instant) continue;
    parts.push_back(fmt::format("{} is tried again in {}, as the last one {}", shape.name,
                                format_duration(health.paused_until() - situation.now.instant),
                                health.problem));
  }
  return parts.empty() ? "the start of its node failed" : join(parts, "; ");
}

std::string needs_of(const Situation& situation, std::size_t index) {
  const Observation& observation = situation.observation;
  if (situation.policy.probe->picks_nodes) return counted(observation.nodes.requests[index].nodes, "node");
  const Part& part = observation.demand[index].part;
  Resources total;
  total.add(observation.needs[part.need].per_piece, part.pieces);
  return describe(total) + (part.min_workers > 1 ? fmt::format(" on {} nodes", part.min_workers) : "");
}

std::string obstacle_in_words(const Situation& situation, std::size_t demand, Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::no_shape:
      if (situation.policy.shapes.empty()) return "this pool starts no workers";
      return fmt::format("no shape can run it (it needs {})", needs_of(situation, demand));
    case Obstacle::never_enough:
      return fmt::format("it needs {}, more than this pool can have at once (max is {})",
                         needs_of(situation, demand), situation.limits.max);
    case Obstacle::no_node:
      return "every node that it could have is in use, drained or quarantined";
    case Obstacle::shape_max:
      return "each shape that fits is at its max";
    case Obstacle::scaler_blind:
      return "the scaler's list cannot be read";
    case Obstacle::unready:
      return "ebb is still finding out which workers exist";
    case Obstacle::backing_off:
      return paused_shapes(situation);
    case Obstacle::cannot_record:
      return "the state database cannot be written";
    case Obstacle::pool_draining:
      return "the pool is being drained";
    case Obstacle::not_scalable:
      return "ebb starts no workers for this cluster";
    case Obstacle::cleaned_up:
      return "the cluster has been cleaned up, and nothing has happened on it since";
    case Obstacle::shared_max:
      return "the clusters of this entry are together at its max";
    case Obstacle::payer_budget:
      return label_of(*situation.spent_budget(submitter_of(situation, demand))) + " is spent";
    case Obstacle::budget:
      return label_of(tightest_budget(situation)) + " allows no more workers";
    case Obstacle::pool_max:
      return fmt::format("the pool is at its max of {}", situation.limits.max);
    case Obstacle::too_brief:
      return "the running workers should be done with them before another could join";
    case Obstacle::per_minute:
      return "starts wait for scale_up.per_minute, or for a provider that throttles";
    case Obstacle::scheduler: {
      const std::string& reason = situation.observation.nodes.requests[demand].reason;
      return "the limits have room, and the scheduler has given it no node yet" +
             (reason.empty() ? "" : " (" + reason + ")");
    }
    default:
      return "scale_up.grace has not passed yet";
  }
}

// Until the first of those that are starting, or else one that started now, should be up.
std::optional<Duration> time_to_boot(const Situation& situation) {
  std::optional<Duration> least;
  const auto consider = [&](std::optional<Duration> boot, Duration so_far) {
    if (boot) least = std::min(least.value_or(forever), std::max<Duration>(0s, *boot - so_far));
  };
  for (const auto& worker : situation.workers) {
    if (worker.is_starting() && worker.shape != &situation.policy.defaults)
      consider(situation.shapes[situation.index_of(worker.shape)].boot,
               situation.now.instant - worker.requested_at);
  }
  if (least) return least;
  for (const auto& shape : situation.shapes) consider(shape.boot, 0s);
  return least;
}

}  // namespace

std::optional<Notice> notice_of(const Quota& budget) {
  if (budget.counts_workers() || budget.used < Quota::warning_share * budget.amount) return std::nullopt;
  const std::string label = label_of(budget);
  if (budget.adds_up() && budget.is_spent())
    return Notice{
        "spent " + label,
        label + (budget.payer ? " is spent; its work starts no more workers"
                              : " is spent; no worker starts, and the others stop as their work ends")};
  if (budget.used <= 0) return std::nullopt;
  return Notice{"nearly " + label,
                fmt::format("over 80% of {} is used: {}", label, format_amount(budget.used))};
}

std::optional<Duration> time_to_start(const Situation& situation, const plan::Plan& plan, std::size_t index) {
  if (index >= plan.demand.size()) return std::nullopt;
  const plan::DemandStatus& status = plan.demand[index];
  if (status.on_ready > 0) return 0s;
  if (status.on_starting > 0) return time_to_boot(situation);
  Instant from = never;
  if (status.obstacle == Obstacle::payer_budget)
    from = situation.spent_budget(submitter_of(situation, index))->renews_at;
  if (status.obstacle == Obstacle::budget) from = tightest_budget(situation).renews_at;
  for (const auto& shape : situation.policy.shapes) {
    const Instant paused_until = situation.experience.health.shape(shape.name).paused_until();
    if (status.obstacle == Obstacle::backing_off && paused_until > situation.now.instant)
      from = std::min(from, paused_until);
    if (status.obstacle == Obstacle::grace)
      from = std::min(from, situation.experience.waiting[index].since + shape.scale_up.grace);
  }
  if (from == never) return std::nullopt;
  return std::max<Duration>(0s, from - situation.now.instant) + time_to_boot(situation).value_or(0s);
}

std::string why_held_back(const Situation& situation, const plan::Plan& plan, std::size_t index) {
  using enum Obstacle;
  const plan::DemandStatus& status = plan.demand[index];
  if (status.stuck > 0) return "it needs something that ebb cannot see, so no worker is started for it";
  if (status.obstacle == backing_off) return "starts are failing, and are tried again";
  constexpr std::array passing{none, no_node, unready, per_minute, grace, too_brief, scheduler};
  return std::ranges::contains(passing, status.obstacle)
             ? ""
             : obstacle_in_words(situation, index, status.obstacle);
}

std::string_view period_of(const Quota& budget) {
  if (!budget.adds_up()) return "hour";
  return budget.measure == Quota::Measure::per_day ? "day" : "month";
}

std::string why_waiting(const Situation& situation, const plan::Plan& plan, std::size_t index) {
  if (index >= plan.demand.size())
    return situation.blind ? "the scheduler cannot be read" : "the pool is paused";
  const plan::DemandStatus& status = plan.demand[index];
  Names parts;
  const auto add = [&](int count, const std::string& why) {
    parts.push_back(
        count == situation.observation.demand[index].count ? why : fmt::format("{} of them: {}", count, why));
  };
  if (status.on_ready > 0) add(status.on_ready, "there is room on a running worker");
  if (status.on_starting > 0) add(status.on_starting, "workers are starting");
  if (status.unmet > 0) add(status.unmet, obstacle_in_words(situation, index, status.obstacle));
  if (status.stuck > 0) {
    const plan::Waiting& waiting = situation.experience.waiting[index];
    add(status.stuck,
        fmt::format("it seemed to fit {}, but the scheduler left that idle, so it needs something that "
                    "ebb cannot see; no worker is started for it for {}",
                    waiting.ignored_worker, format_duration(waiting.futility.until - situation.now.instant)));
  }
  return join(parts, "; ");
}

std::vector<Notice> notices(const Situation& situation, const plan::Plan& plan) {
  std::vector<Notice> all = situation.observation.notices;
  if (plan.is_slowed) all.push_back({"per_minute", "further starts wait for scale_up.per_minute"});
  for (const auto& [name, node] : situation.experience.health.nodes) {
    if (!node.quarantine.holds(situation.now.instant)) continue;
    all.push_back(
        {"quarantine " + name,
         fmt::format("{} is quarantined for {}, as it {}", name,
                     format_duration(node.quarantine.until - situation.now.instant), node.problem)});
  }
  // One line for each cause, on the first work that it holds up.
  const auto add = [&](std::string_view key, std::size_t index) {
    if (std::ranges::find(all, key, &Notice::key) != all.end()) return;
    all.push_back(
        {std::string(key), fmt::format("{} cannot be served: {}", situation.observation.demand[index].id,
                                       why_waiting(situation, plan, index))});
  };
  for (std::size_t i = 0; i < plan.demand.size(); ++i) {
    const plan::DemandStatus& status = plan.demand[i];
    if (status.stuck > 0) add("stuck", i);
    if (status.obstacle == Obstacle::no_shape && !situation.policy.shapes.empty()) add("no_shape", i);
    if (status.obstacle == Obstacle::never_enough) add("never_enough", i);
  }
  for (const auto* budgets : {&situation.quotas, &situation.payer_budgets}) {
    for (const auto& budget : *budgets) {
      if (auto notice = notice_of(budget)) all.push_back(std::move(*notice));
    }
  }
  return all;
}

}  // namespace ebb::explain
