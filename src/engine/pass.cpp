#include "pass.hpp"

#include <ranges>

namespace ebb::engine {
namespace {

using plan::Cause;
using plan::Obstacle;

// Whether anything but news of a worker itself could make a busy one matter.
bool needs_every_worker(const Fleet& fleet, const plan::Situation& situation) {
  const policy::Pool& policy = situation.policy;
  if (situation.explains || situation.blind || situation.hold != plan::Hold::none) return true;
  if (policy.max_age && fleet.roster.oldest_at_rest() <= situation.now.instant - *policy.max_age) return true;
  const auto workers = std::ssize(fleet.roster.all());
  const auto is_above_max = [&](const policy::Shape& shape) {
    return workers > shape.max && fleet.roster.count(&shape) > shape.max;
  };
  // Any worker may be the one to take over results.
  const auto holds_results = [](const Worker* worker) {
    return worker != nullptr && worker->holds_results();
  };
  return workers > situation.limits.max || std::ranges::any_of(policy.shapes, is_above_max) ||
         std::ranges::any_of(
             situation.quotas,
             [](const plan::Quota& quota) { return quota.excess > 0 || quota.fair_room < 0; }) ||
         std::ranges::any_of(fleet.roster.awake(), holds_results);
}

Obstacle closure_of(const Fleet& fleet, const policy::Shape& shape, bool has_prices) {
  if (fleet.usage.is_removed()) return Obstacle::cleaned_up;
  if (!has_prices) return Obstacle::unready;
  if (!fleet.shared.can_record) return Obstacle::cannot_record;
  const Sight sight = fleet.provider_of(shape)->sight;
  if (sight == Sight::known) return Obstacle::none;
  return sight == Sight::untried ? Obstacle::unready : Obstacle::scaler_blind;
}

Cause cause_to_leave(const Fleet& fleet, const Worker& worker) {
  if (worker.dismissal) return Cause::told;
  if (worker.presence.is_lost()) return Cause::lost;
  if (fleet.usage.found_abandoned()) return Cause::cluster_deleted;
  return worker.version != worker.rules->version ? Cause::outdated : Cause::none;
}

plan::Worker view_of(const Fleet& fleet, const Worker& worker, const plan::Situation& situation) {
  const auto* ready = std::get_if<Ready>(&worker.state);
  const Instant absent_since = ready != nullptr ? ready->absent_since : never;
  const bool costs_as_its_shape =
      worker.tariff.empty() && worker.rules != &fleet.policy->defaults && worker.rules->priced_as.empty();
  return {.name = worker.name,
          .shape = worker.rules,
          .member = worker.member.get(),
          .serial = worker.serial,
          .price = costs_as_its_shape ? situation.shapes[situation.index_of(worker.rules)].price
                                      : per_hour(fleet.shared.prices
                                                     .at(entry_of(fleet.policy->name), worker.price_name(),
                                                         situation.now.wall)
                                                     .value_or(0)),
          .requested_at = worker.requested_at,
          .idle_since = worker.idle_since(),
          .absent_since = absent_since,
          .absent_until = ready != nullptr ? after(absent_since, ready->patience) : never,
          .state = worker.state_name(),
          .must_leave = cause_to_leave(fleet, worker),
          .busy = worker.busy(),
          .holds_results = worker.holds_results(),
          // Successors would only pile up beside one that cannot go.
          .may_age = !worker.has_never_joined() &&
                     (fleet.observation.drain != Drain::impossible || no_work_can_reach(fleet, worker)),
          .start_failed = worker.start.has_failed,
          .is_reclaimed = worker.leave_by != never,
          .was_woken = worker.origin == Origin::woken};
}

plan::Situation situation_of(const Fleet& fleet, Conditions conditions, std::vector<const Worker*>& workers) {
  const policy::Pool& policy = *fleet.policy;
  plan::Situation situation{policy,
                            fleet.observation,
                            fleet.others,
                            fleet.experience,
                            conditions.now,
                            policy::limits_at(policy, conditions.now.wall),
                            std::move(conditions.quotas),
                            conditions.hold,
                            fleet.blind(),
                            conditions.retiring,
                            conditions.explains};
  situation.payer_budgets = std::move(conditions.payer_budgets);
  const bool takes_all = needs_every_worker(fleet, situation);
  situation.resting = takes_all ? 0 : fleet.roster.resting();
  bool has_prices = true;
  for (const auto& shape : policy.shapes) {
    const auto price = fleet.shared.prices.to_plan_with(policy, shape, conditions.now.wall);
    has_prices = has_prices && price;
    situation.shapes.push_back(
        {price.value_or(0), takes_all ? 0 : fleet.roster.resting(&shape), Obstacle::none,
         shape.scale_down.wait_weight ? &fleet.forecasts.find(shape.name)->second : nullptr});
  }
  for (auto [shape, status] : std::views::zip(policy.shapes, situation.shapes)) {
    status.closed =
        conditions.may_start_workers ? closure_of(fleet, shape, has_prices) : Obstacle::not_scalable;
    if (fleet.shared.boots.empty()) continue;
    const auto boot = fleet.shared.boots.find({std::string(entry_of(policy.name)), shape.name});
    if (boot != fleet.shared.boots.end()) status.boot = boot->second;
  }

  workers.reserve(fleet.roster.all().size() - static_cast<std::size_t>(situation.resting));
  if (takes_all) {
    for (const auto& [name, worker] : fleet.roster.all()) workers.push_back(&worker);
  } else {
    std::ranges::remove_copy(fleet.roster.awake(), std::back_inserter(workers), nullptr);
  }
  situation.workers.reserve(workers.size());
  for (const Worker* worker : workers) situation.workers.push_back(view_of(fleet, *worker, situation));
  return situation;
}

}  // namespace

Pass::Pass(const Fleet& fleet, Conditions conditions)
    : situation(situation_of(fleet, std::move(conditions), workers)), plan(plan::make_plan(situation)) {
  choose_steps(fleet, *this);
}

}  // namespace ebb::engine
