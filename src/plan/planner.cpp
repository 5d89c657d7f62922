#include "stages.hpp"

namespace ebb::plan {
namespace {

Plan blank_plan(const Situation& situation) {
  Plan plan{{situation.now.instant, situation.observation.began}};
  if (situation.limits.until != WallTime::max())
    plan.timers.await(situation.now.instant_of(situation.limits.until));
  for (const auto& quota : situation.quotas) plan.timers.await(quota.until);
  for (const auto& budget : situation.payer_budgets) plan.timers.await(budget.until);
  plan.verdicts.reserve(situation.workers.size());
  for (const auto& worker : situation.workers) plan.verdicts.push_back({&worker});
  return plan;
}

}  // namespace

const Quota* Situation::spent_budget(const Submitter& submitter) const {
  for (const Quotas* budgets : {&quotas, &payer_budgets}) {
    for (const auto& budget : *budgets) {
      if (budget.payer && budget.is_known && budget.is_spent() &&
          std::ranges::contains(submitter.payers(), *budget.payer))
        return &budget;
    }
  }
  return nullptr;
}

Plan make_plan(const Situation& situation) {
  const bool picks_nodes = situation.policy.probe->picks_nodes;
  Plan plan = blank_plan(situation);
  if (situation.hold == Hold::paused)
    return picks_nodes && !situation.blind ? close_all_nodes(situation, std::move(plan)) : plan;
  plan = retire(situation, std::move(plan));
  if (situation.blind) return plan;

  Draft draft = list_offers(situation, std::move(plan));
  if (picks_nodes) return plan_nodes(situation, std::move(draft));
  draft = follow_forecasts(
      situation, add_reserve(situation, follow_graph(situation, place_work(situation, std::move(draft)))));
  return keep_result_taker(situation, start_new_bins(situation, std::move(draft)));
}

std::vector<Verdict*> unclaimed(Plan& plan) {
  std::vector<Verdict*> idle;
  idle.reserve(plan.verdicts.size());
  for (auto& verdict : plan.verdicts) {
    if (!verdict.claimed && !verdict.worker->busy && stays(verdict)) idle.push_back(&verdict);
  }
  return idle;
}

void sort_best_first(std::vector<Verdict*>& verdicts) {
  sort_by(verdicts, [](const Worker& worker) {
    return std::tuple(
        !worker.holds_results, worker.is_starting(), worker.price, worker.shape->size.millicores,
        worker.is_starting() ? 0 : -worker.idle_since.time_since_epoch().count(), worker.serial);
  });
}

}  // namespace ebb::plan
