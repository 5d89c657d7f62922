#include <functional>

#include "stages.hpp"

namespace ebb::plan {
namespace {

bool has_left_the_policy(const Situation& situation, const Worker& worker) {
  if (worker.shape == &situation.policy.defaults) return true;
  if (!situation.policy.probe->picks_nodes || worker.member == nullptr || !worker.member->kind) return false;
  const Kind& kind = situation.observation.kinds[*worker.member->kind];
  return kind.outdated || kind.shape != worker.shape->name;
}

Cause cause_to_leave(const Situation& situation, const Worker& worker, Timers& timers) {
  if (worker.must_leave != Cause::none && worker.must_leave != Cause::outdated) return worker.must_leave;
  if (worker.gate() == Gate::fenced) return Cause::none;  // someone else's, until `drained` has passed
  if (situation.hold == Hold::draining) return Cause::pool_drained;
  if (has_left_the_policy(situation, worker)) return Cause::left_policy;
  if (worker.must_leave == Cause::outdated) return Cause::outdated;
  if (worker.absent_until != never && timers.await_read(worker.absent_until)) return Cause::absent;
  const auto& max_age = situation.policy.max_age;
  return max_age && worker.may_age && timers.await(worker.requested_at + *max_age) ? Cause::max_age
                                                                                   : Cause::none;
}

// One that restarts is waited for a moment, but not by work.
bool is_absent(const Situation& situation, const Worker& worker, Timers& timers) {
  return worker.member == nullptr && worker.absent_since != never &&
         (!situation.observation.demand.empty() || timers.await(worker.absent_since + brief_absence));
}

// Makes workers leave until their weights are down to `most`, or by `excess`. Those that are going anyway
// count first, and those with work last.
template <class Weight>
void shed(Plan& plan, const Weight& weight, Cause cause, std::optional<double> most, double excess = 0) {
  std::vector<Verdict*> weighty;
  double total = 0;
  for (auto& verdict : plan.verdicts) {
    const double its = verdict.worker->state == WorkerState::gone ? 0 : weight(*verdict.worker);
    if (its > 0) weighty.push_back(&verdict);
    total += its;
  }
  if (most) excess = total - *most;
  if (excess < 1e-9) return;
  std::ranges::stable_sort(weighty, {}, [](const Verdict* verdict) {
    const Worker& worker = *verdict->worker;
    return std::tuple(!verdict->is_going(), worker.busy, worker.holds_results,
                      worker.state == WorkerState::ready);
  });
  for (auto next = weighty.begin(); next != weighty.end() && excess >= 1e-9; ++next) {
    excess -= weight(*(*next)->worker);
    if (!(*next)->is_leaving() && (*next)->worker->gate() != Gate::fenced) (*next)->leaving = cause;
  }
}

}  // namespace

Plan retire(const Situation& situation, Plan plan) {
  for (auto& verdict : plan.verdicts) {
    if (verdict.worker->state < WorkerState::stopping)
      verdict.leaving = cause_to_leave(situation, *verdict.worker, plan.timers);
    verdict.absent = is_absent(situation, *verdict.worker, plan.timers);
  }
  // A reload or a schedule may have lowered a limit.
  const auto each = [](const Worker&) { return 1.0; };
  for (const auto& shape : situation.policy.shapes) {
    if (std::ssize(plan.verdicts) <= shape.max) continue;
    shed(
        plan, [&](const Worker& worker) { return worker.shape == &shape ? 1.0 : 0.0; }, Cause::above_max,
        shape.max);
  }
  if (std::ssize(plan.verdicts) > situation.limits.max)
    shed(plan, each, Cause::above_max, situation.limits.max);
  for (const auto& quota : situation.quotas) {
    const auto weight = [&](const Worker& worker) { return quota.counts_workers() ? 1.0 : worker.price; };
    if (quota.fair_room < 0) shed(plan, weight, Cause::above_share, std::nullopt, -quota.fair_room);
    if (quota.excess > 0)
      shed(plan, weight, quota.counts_workers() ? Cause::above_max : Cause::over_budget, std::nullopt,
           quota.excess);
  }
  return plan;
}

}  // namespace ebb::plan
