// How the fleet follows actions, from the plan to their outcome.
#include <fmt/core.h>

#include "ebb/model/units.hpp"
#include "ebb/plan/fleet.hpp"

namespace ebb::plan {
namespace {

constexpr Duration first_retry = 500ms;
constexpr Duration longest_retry = 1min;
constexpr Duration longest_refusal = 5min;
constexpr int failures_between_reports = 10;

std::string_view infinitive(Verb verb) {
  switch (verb) {
    case Verb::stop:
      return "stop";
    case Verb::admit:
      return "admit";
    case Verb::drain:
      return "drain";
    case Verb::close:
      return "close the nodes that the limits have no room for";
    case Verb::requeue:
    case Verb::give_up:
      return "move jobs off nodes that do not start";
    case Verb::switch_off:
      return "have the scheduler count nodes as off";
    case Verb::ask_plans:
      return "ask the scheduler which nodes the waiting jobs need";
    case Verb::repair:
      return "update the scheduler's record of the nodes";
    case Verb::release:
      return "open the nodes that the pool had closed";
    default:
      return "tell the scheduler about";
  }
}

}  // namespace

void Fleet::apply(Plan& plan, Instant now) {
  waiting_.note(plan.fates, now);
  apply_verdicts(plan, now);
  apply_foresights(plan);
  if (picks_nodes()) search_ = plan.search;
  while (!recent_starts_.empty() && recent_starts_.front().at + 1min <= now) recent_starts_.pop_front();

  std::vector<std::size_t> named(plan.actions.size());
  for (const auto index : plan.start_order) {
    Action& action = plan.actions[index];
    apply_start(action.shape, action.workers[named[index]++], now);
  }
  for (const auto& action : plan.actions) {
    if (is_upkeep(action.verb)) {
      upkeep_[action.verb].calling = true;
    } else if (action.verb != Verb::start) {
      for (const auto& name : action.workers) apply_to(known(name), action, now);
    }
  }
}

void Fleet::apply_verdicts(const Plan& plan, Instant now) {
  if (plan.judges_all) roster_.edit_all();
  for (const auto& verdict : plan.verdicts) {
    if (verdict.may_rest) {
      roster_.rest(roster_.edit(*verdict.worker));
    } else if (verdict.worker->state == WorkerState::starting && !blind()) {
      Instant& idle_since = roster_.edit(*verdict.worker).idle_since;
      idle_since = verdict.wanted ? never : std::min(idle_since, now);
    }
  }
  roster_.close_gaps();
}

void Fleet::apply_foresights(Plan& plan) {
  for (std::size_t i = 0; i < plan.foresights.size(); ++i) {
    if (!policy_->shapes[i].scale_down.wait_weight) continue;
    Forecast& forecast = forecasts_[policy_->shapes[i].name];
    Foresight& foresight = plan.foresights[i];
    if (foresight.revised) forecast.learn(std::move(*foresight.revised));
    if (!foresight.has_sight) forecast.lose_sight();
  }
}

void Fleet::apply_start(const std::string& shape, std::string& name, Instant now) {
  while (name.empty() || find(name) != nullptr) name = naming_.make(shape, random_());
  const auto& version = policy_->shape_or_defaults(shape).version;
  Worker& worker = add({.name = name, .shape = shape, .version = version, .requested_at = now}, now);
  if (policy_->scalers[worker.rules->scaler]->has_queue) worker.phase = Phase::queued;
  worker.launching = worker.launch_was_seen = true;
  worker.was_fenced = worker.gate() == Gate::fenced;
  worker.woken = worker.member != nullptr && worker.member->power == Power::wanted && !worker.busy();
  recent_starts_.push_back({now, shape});
  record(worker, now);
}

void Fleet::apply_to(Worker& worker, const Action& action, Instant now) {
  switch (action.verb) {
    case Verb::resume_start:
      worker.launching = true;
      return;
    case Verb::keep:
      worker.idle_since = never;
      worker.drained = true;  // even if the call failed, or an earlier daemon made it
      move(worker, WorkerState::ready, now);
      return;
    case Verb::drain:
      worker.drained = false;
      if (!worker.in_service()) break;
      worker.stop_reason = action.reason;
      move(worker, WorkerState::draining, now);
      break;
    case Verb::stop:
      // Only a worker that has ended, or whose scheduler is given up on, comes here without a drain.
      if (worker.in_service()) move(worker, WorkerState::draining, now);
      if (worker.state == WorkerState::draining) move(worker, WorkerState::stopping, now);
      worker.stop_reason = action.reason;
      break;
    default:
      break;
  }
  worker.calling = true;
}

void Fleet::retract(const std::string& name, Instant now) {
  Worker* worker = edit(name);
  if (worker == nullptr) return;
  worker->state = WorkerState::gone;
  record(*worker, std::min(worker->requested_at, now));
  roster_.remove(*worker);
  if (!recent_starts_.empty()) recent_starts_.pop_back();
}

void Fleet::launched(const StartResult& result, Instant now) {
  using Outcome = StartResult::Outcome;
  Worker* worker = edit(result.name);
  if (worker == nullptr) return;
  worker->launching = false;
  if (picks_nodes()) worker->settled_at = now;
  if (worker->state == WorkerState::stopping || worker->state == WorkerState::gone) return;

  // A start whose answer is lost may have left the worker half made, unless it had been answered before.
  const bool was_cut_short =
      worker->launch == Launch::unanswered || (worker->member != nullptr && worker->member->starting);
  if (result.outcome == Outcome::accepted || (result.outcome == Outcome::unknown && !was_cut_short)) {
    worker->launch = Launch::accepted;
    if (result.outcome == Outcome::accepted) worker->address = result.address;
    record(*worker, now);
    return;
  }
  worker->launch = Launch::failed;
  if (result.outcome == Outcome::unknown) {
    worker->must_leave = "ebb was stopped before it learnt whether its start succeeded";
    worker->start_failed = true;
    record(*worker, now);
  } else if (worker->must_leave.empty() || (picks_nodes() && !worker->start_failed)) {
    fail_start(*worker, result.problem, now, result.outcome);
  }
}

void Fleet::upkeep_succeeded(Verb verb, const Names& kept, Instant now) {
  // The pause keeps a call without effect from spinning.
  upkeep_[verb] = {.retry = {.until = now + (verb == Verb::close ? 20ms : first_retry)}, .settled_at = now};
  for (const auto& name : kept) {
    const auto known = nodes_.find(name);
    if (known == nodes_.end()) continue;
    known->second.wish.job_must_stay = true;
    // Its job has begun, so the tries go on.
    if (verb == Verb::give_up) known->second.wish.first_tried_at = now;
  }
}

void Fleet::upkeep_failed(Verb verb, const std::string& problem, Instant now) {
  Upkeep& upkeep = upkeep_[verb];
  if (upkeep.retry.failures % failures_between_reports == 0) {
    events_.push_back({Level::error, "call_failed",
                       fmt::format("cannot {}: {}; will keep trying", infinitive(verb), problem)});
  }
  upkeep.calling = false;
  upkeep.settled_at = now;
  upkeep.retry.fail(now, first_retry, longest_retry);
}

void Fleet::succeeded(Verb verb, const std::string& name, Instant now) {
  Worker& worker = known(name);
  if (worker.retry.failures > 0) {
    tell(Level::info, "recovered", worker, fmt::format("managed to {} {} at last", infinitive(verb), name));
    worker.problem.clear();
  }
  worker.calling = false;
  worker.settled_at = now;
  worker.retry = {};
  if (verb == Verb::admit) worker.retry.until = now + first_retry;
  if (verb == Verb::drain) worker.drained = true;
  if (verb == Verb::stop) {
    move(worker, WorkerState::gone, now);
    if (muted_) return;
    tell(Level::info, "stopped", worker,
         fmt::format("{} is gone after {}", name, format_duration(now - worker.requested_at)));
  }
  if (verb == Verb::forget) {
    // Only a list, or a scheduler that knows the name anyway, could bring it back.
    if (policy_->scalers[worker.rules->scaler]->list_every || picks_nodes()) forgotten_at_[name] = now;
    roster_.remove(worker);
  }
}

void Fleet::failed(Verb verb, const std::string& name, const std::string& problem, Instant now) {
  const std::string message =
      fmt::format("cannot {} {}: {}; will keep trying", infinitive(verb), name, problem);
  Worker& worker = known(name);
  // The scheduler of a cluster that is being deleted may go at any moment.
  const bool expected = verb == Verb::drain && usage_.found_abandoned();
  if (worker.retry.failures % failures_between_reports == 0 && !expected) {
    tell(Level::error, verb == Verb::stop ? "stop_failed" : "call_failed", worker, message);
  }
  worker.calling = false;
  worker.settled_at = now;
  worker.problem = problem;
  worker.retry.fail(now, first_retry, longest_retry);
  if (verb == Verb::admit && observation_.drain_removes() && worker.must_leave.empty()) {
    worker.must_leave = "it cannot be put back to work";
    record(worker, now);
  }
}

void Fleet::drain_refused(const DrainRefusal& refusal, Instant now) {
  Worker& worker = known(refusal.name);
  if (!worker.refusal || worker.refusal->why != refusal.why)
    tell(Level::info, "keep", worker, fmt::format("keeping {}: {}", refusal.name, refusal.why));
  worker.calling = false;
  worker.settled_at = now;
  worker.drained = true;  // it may have been closed meanwhile
  if (worker.refusal && worker.refusal->cause != refusal.cause) worker.refusals = {};
  worker.refusal = refusal;
  // Running work ends by itself, and asking about it disturbs nothing.
  worker.refusals.fail(now, 1s, refusal.cause == DrainRefusal::Cause::results ? longest_refusal : 1s);
  if (worker.state == WorkerState::draining) move(worker, WorkerState::ready, now);
}

}  // namespace ebb::plan
