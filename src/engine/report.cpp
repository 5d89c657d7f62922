#include <fmt/core.h>

#include "ebb/explain/explain.hpp"
#include "ebb/model/units.hpp"
#include "pool.hpp"

namespace ebb::engine {
namespace {

// Why a worker is alive, and what is wrong with it.
std::string why_alive(const Pass& pass, std::size_t index, Instant until) {
  const Worker& worker = *pass.workers[index];
  plan::Reason reason{pass.statuses[index].why};
  if (reason.cause == plan::Cause::drain_refused) reason.detail = worker.refusal->latest.why;
  if (reason.cause == plan::Cause::kept_for_job_ahead) reason.detail = pass.plan.verdicts[index].kept_for;
  if (reason.cause == plan::Cause::kept_for_forecast)
    reason.detail =
        explain::case_for_reserve(pass.situation, pass.plan, pass.situation.index_of(worker.rules));
  std::string why = explain::words(reason);
  if (worker.gate() == Gate::fenced) why += fmt::format(" ({})", worker.member->note);
  if (const auto& leaving = worker.in_service() ? worker.dismissal : worker.stop_reason())
    why += fmt::format(" ({})", explain::words(leaving));
  if (until != never)
    why += fmt::format("; stops in {}{}", pass.plan.verdicts[index].is_wanted() ? "about " : "",
                       format_duration(until - pass.situation.now.instant));
  for (const std::string* more : {&worker.remark, &worker.problem}) {
    if (!more->empty()) why += "; " + *more;
  }
  return why;
}

void add_totals(const Fleet& fleet, Report& report) {
  for (const auto& demand : fleet.observation.demand) report.pending += demand.count;
  for (const auto& shape : fleet.policy->shapes) report.counts[shape.name];
  for (const auto& [name, worker] : fleet.roster.all()) {
    if (worker.is<Gone>()) continue;
    ++report.living;
    ++report.counts[worker.shape].at(worker.state.index());
    report.busy += worker.busy() ? 1 : 0;
    report.unstoppable += worker.is<Stopping>() && worker.calls.retry.failures > 0 ? 1 : 0;
  }
}

}  // namespace

Report Pool::report(Detail detail, Moment now) const {
  Report report;
  report.name = fleet_.policy->name;
  report.hold = hold_;
  report.blind = fleet_.blind();
  report.healthy = !report.blind && holds_lease(now.instant);
  report.answered_at = answered_at_;
  report.energy = energy_.read(now.instant);
  add_totals(fleet_, report);
  for (const Fault* fault : {&read_fault_, &cleanup_.fault()}) {
    if (*fault) report.problems.push_back(fault->message());
  }
  for (const auto& provider : fleet_.providers) {
    report.healthy = report.healthy && !provider.fault;
    if (provider.fault) report.problems.push_back(provider.fault.message());
  }
  report.countdown = countdown();
  if (held_work_.starved_since() != never) {
    report.starved_for = now.instant - held_work_.starved_since();
    report.starved = held_work_.starved();
  }
  if (detail == Detail::totals) return report;

  Pass pass(fleet_, conditions(now, true));
  if (retiring_) report.hold = pass.situation.hold;
  report.min = pass.situation.limits.min;
  report.max = pass.situation.limits.max;
  if (!report.blind && fleet_.observation.usage) report.use = fleet_.usage.timers().use;
  for (auto& notice : notices_of(fleet_, pass)) report.notices.push_back(std::move(notice.text));
  for (const auto& notice : cluster_notices_) report.notices.push_back(notice.text);
  const bool is_held = !holds_lease(now.instant);
  for (std::size_t i = 0; i < pass.workers.size(); ++i) {
    const Worker& worker = *pass.workers[i];
    if (worker.is<Gone>()) continue;
    if (is_held) pass.statuses[i] = {plan::Cause::held_by_lease};
    if (worker.phase == Phase::idle) report.idle_per_hour += pass.situation.workers[i].price;
    const Instant until = std::min(pass.statuses[i].until, worker.leave_by);
    report.workers.push_back(
        {worker.name, worker.shape, worker.state_name(), worker.busy(), now.instant - worker.requested_at,
         why_alive(pass, i, until),
         until == never ? std::nullopt : std::optional(std::max<Duration>(0s, until - now.instant))});
  }
  if (detail == Detail::workers) return report;

  const auto& requests = fleet_.observation.nodes.requests;
  for (const auto& demand : fleet_.observation.demand) {
    const std::size_t i = report.waiting.size();
    report.waiting.push_back({demand.id, demand.count, explain::why_waiting(pass.situation, pass.plan, i),
                              requests.empty() ? "" : requests[i].submitter.user,
                              explain::time_to_start(pass.situation, pass.plan, i)});
  }
  for (const auto& blocked : fleet_.observation.blocked)
    report.waiting.push_back({blocked.id, 1, blocked.cause, blocked.user});
  return report;
}

}  // namespace ebb::engine
