#include "ebb/pool/report.hpp"

#include "ebb/plan/planner.hpp"
#include "ebb/plan/wording.hpp"

namespace ebb::pool {

Report make_report(const plan::Fleet& fleet, plan::Conditions conditions, Instant now, bool with_waiting) {
  conditions.explains = true;
  const plan::Plan plan = plan::make_plan(fleet, conditions, now);
  Report report;
  report.name = fleet.policy().name;
  report.hold = conditions.hold;
  if (!fleet.blind() && fleet.observation().usage) report.use = fleet.usage().timers().use;
  report.min = plan.limits.min;
  report.max = plan.limits.max;
  for (auto& notice : plan::notices(fleet, plan, now)) report.notices.push_back(std::move(notice.text));

  auto verdict = plan.verdicts.begin();
  for (const auto& [name, worker] : fleet.workers()) {
    const plan::Verdict& its = *verdict++;
    if (worker.state == WorkerState::gone) continue;
    if (worker.phase == Phase::idle && worker.rules != &fleet.policy().defaults) {
      report.idle_per_hour += conditions.finances.prices.at(
          static_cast<std::size_t>(worker.rules - fleet.policy().shapes.data()));
    }
    report.workers.push_back(
        {name, worker.shape, worker.state, worker.busy(), now - worker.requested_at,
         plan::why_alive(worker, its, now),
         its.until == never ? std::nullopt : std::optional(std::max<Duration>(0s, its.until - now))});
  }
  const Observation& observation = fleet.observation();
  for (const auto& demand : observation.demand) {
    report.pending += demand.count;
    if (!with_waiting) continue;
    report.waiting.push_back(
        {demand.id, demand.count, plan::why_waiting(fleet, plan, report.waiting.size(), now)});
  }
  if (with_waiting) {
    for (const auto& blocked : observation.blocked) report.waiting.push_back({blocked.id, 1, blocked.cause});
  }
  return report;
}

}  // namespace ebb::pool
