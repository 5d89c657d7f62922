#include "engine/held_work.hpp"

#include <algorithm>
#include <ranges>

#include "ebb/explain/explain.hpp"

namespace ebb::engine {
namespace {

// Each remark is a request to the scheduler, so only lasting waits of the most urgent jobs get one.
constexpr Duration between_remarks = 10s;
constexpr std::size_t most_remarks = 100;
constexpr Duration wait_worth_a_warning = 3s;
constexpr Duration between_warnings = 10min;

std::map<std::string, Remark> wanted_remarks(Pass& pass, const std::map<std::string, Remark>& written) {
  const plan::Situation& situation = pass.situation;
  std::map<std::string, Remark> wanted;
  for (std::size_t i = 0; i < pass.plan.demand.size() && !situation.retiring; ++i) {
    const std::string& job = situation.observation.demand[i].id;
    if (situation.observation.nodes.requests[i].submitter.user.empty()) continue;
    const bool holds = pass.plan.demand[i].obstacle == plan::Obstacle::payer_budget;
    if (!holds && !written.contains(job) && i >= most_remarks) continue;
    std::string text = explain::why_held_back(situation, pass.plan, i);
    if (!text.empty() &&
        (holds || pass.plan.timers.await(situation.experience.waiting[i].since + between_remarks)))
      wanted[job] = {std::move(text), holds};
  }
  return wanted;
}

}  // namespace

void HeldWork::remark_on_jobs(Fleet& fleet, Pass& pass) {
  const plan::Situation& situation = pass.situation;
  const auto& written = situation.observation.nodes.remarks;
  if (!written || situation.blind || situation.hold == plan::Hold::paused ||
      !std::ranges::all_of(situation.payer_budgets, &plan::Quota::is_known))
    return;
  std::map<std::string, Remark> wanted = wanted_remarks(pass, *written);
  for (const auto& [job, remark] : *written) wanted.try_emplace(job);
  effect::Call call{.verb = Verb::remark};
  bool is_urgent = false;
  for (auto& [job, remark] : wanted) {
    const Remark old = written->contains(job) ? written->at(job) : Remark();
    if (remark == old) continue;
    is_urgent = is_urgent || remark.holds != old.holds;
    call.workers.push_back(job);
    call.remarks.push_back(std::move(remark));
  }
  plan::Timers& timers = pass.plan.timers;
  const plan::Calls calls = fleet.experience.calls_of(Verb::remark);
  if (call.workers.empty() || calls.awaited != 0 ||
      (!is_urgent && !timers.await(remarked_at_ + between_remarks)) || !timers.await(calls.retry.until) ||
      !timers.await_read(calls.settled_at))
    return;
  remarked_at_ = timers.now;
  call.id = fleet.experience.upkeep[Verb::remark].awaited = fleet.out.next_id();
  fleet.out.note(effect::Log{explain::describe(Verb::remark, "", call.workers, "", false)});
  fleet.out.send(std::move(call));
}

void HeldWork::warn_owner(const Fleet& fleet, Pass& pass) {
  const plan::Situation& situation = pass.situation;
  plan::Timers& timers = pass.plan.timers;
  std::erase_if(warned_at_, [&](const auto& entry) { return entry.second + between_warnings < timers.now; });
  for (std::size_t i = 0; i < pass.plan.demand.size(); ++i) {
    const std::string cause = explain::why_held_back(situation, pass.plan, i);
    // To have all the workers that it may is no news to a cluster.
    if (cause.empty() || situation.retiring || pass.plan.demand[i].on_starting > 0 ||
        (pass.plan.demand[i].obstacle == plan::Obstacle::pool_max && situation.limits.max > 0))
      continue;
    if (!timers.await(situation.experience.waiting[i].since + wait_worth_a_warning) ||
        !warned_at_.try_emplace(cause, timers.now).second)
      continue;
    fleet.out.send(effect::WarnOwner{effect::WarnOwner::Topic::waiting_work,
                                     fmt::format("{} wait: {}", situation.observation.demand[i].id,
                                                 explain::why_waiting(situation, pass.plan, i))});
  }
}

// Work does not starve while it waits its turn in a pool that is at work.
void HeldWork::find_starved(const Pass& pass) {
  using enum plan::Obstacle;
  const plan::Situation& situation = pass.situation;
  const auto works = [](const plan::Worker& worker) { return worker.busy && worker.joined(); };
  const bool is_at_work = situation.resting > 0 || std::ranges::any_of(situation.workers, works);
  constexpr std::array hopeless{no_shape, never_enough, scaler_blind, backing_off, cannot_record};
  starved_since_ = never;
  std::size_t oldest = 0;
  for (std::size_t i = 0;
       i < situation.observation.demand.size() && !situation.blind && !situation.policy.shapes.empty(); ++i) {
    const plan::DemandStatus status =
        i < pass.plan.demand.size() ? pass.plan.demand[i] : plan::DemandStatus();
    const bool starves = !is_at_work || status.stuck > 0 || std::ranges::contains(hopeless, status.obstacle);
    // A spent budget has a warning of its own.
    if (!starves || status.obstacle == payer_budget || status.obstacle == not_scalable ||
        situation.experience.waiting[i].since >= starved_since_)
      continue;
    starved_since_ = situation.experience.waiting[i].since;
    oldest = i;
  }
  if (starved_since_ != never)
    starved_ = fmt::format("{}: {}", situation.observation.demand[oldest].id,
                           explain::why_waiting(situation, pass.plan, oldest));
}

}  // namespace ebb::engine
