// What the answers to calls change in the fleet.
#include <fmt/core.h>

#include "calls.hpp"
#include "ebb/explain/explain.hpp"
#include "ebb/model/units.hpp"

namespace ebb::engine {
namespace {

using Outcome = StartResult::Outcome;

constexpr Duration first_retry = 500ms;
constexpr Duration longest_retry = 1min;
constexpr Duration longest_refusal = 5min;
constexpr int failures_between_reports = 10;

// Returns whether the failure is to be reported.
bool count_failure(plan::Calls& calls, Instant now) {
  calls.retry.fail(now, first_retry, longest_retry);
  return calls.retry.failures % failures_between_reports == 1;
}

void forget(Fleet& fleet, Worker& worker) {
  // Only a list, or a scheduler that knows the name anyway, could bring it back.
  if (worker.provider->settings->list_every || fleet.picks_nodes())
    fleet.departed[worker.name] = {fleet.out.now(), worker.shape, worker.provider->settings};
  fleet.remove(worker);
}

// Nothing if it has no price.
std::optional<double> cost_between(const Fleet& fleet, const Worker& worker, Instant from, Instant to) {
  const auto& prices = fleet.shared.prices.find(entry_of(fleet.policy->name), worker.price_name());
  const auto millis = [&](Instant time) { return cost::to_millis(fleet.shared.now.wall_of(time)); };
  if (!prices) return std::nullopt;
  return worker.phase == Phase::queued ? 0 : to_amount(prices->cost(millis(from), millis(to)));
}

void end(Fleet& fleet, Worker& worker) {
  const Instant now = fleet.out.now();
  const Presence& presence = worker.presence;
  const Instant ended_at = std::min({presence.is_lost() ? presence.since : now, presence.unseen_since, now});
  const Instant paid_until = std::max(ended_at, worker.requested_at + worker.minimum);
  fleet.move(worker, move::End{});
  fleet.close_life(
      worker, ended_at,
      presence.unseen_since != never || (presence.is_lost() && presence.level != Presence::Level::ended));
  if (paid_until > now)
    fleet.shared.quotas.charge(fleet.policy->name, cost_between(fleet, worker, now, paid_until).value_or(0));
  if (fleet.out.is_heard()) {
    const auto cost = cost_between(fleet, worker, worker.requested_at, paid_until);
    fleet.tell(Level::info, "stopped", worker,
               fmt::format("{} is gone after {}{}", worker.name, format_duration(now - worker.requested_at),
                           cost ? ", and cost " + format_amount(*cost) : ""));
  }
  // Its start will find nothing to do when its turn comes.
  if (!worker.start.has_had_turn) worker.start.awaited = 0;
  if (!fleet.picks_nodes() && worker.start.awaited == 0) forget(fleet, worker);
}

void follow_success(Fleet& fleet, Worker& worker, Verb verb) {
  if (std::exchange(worker.calls.retry, {}).failures > 0) {
    fleet.tell(Level::info, "recovered", worker,
               fmt::format("managed to {} {} at last", explain::infinitive(verb), worker.name));
    worker.problem.clear();
  }
  if (verb == Verb::admit) worker.calls.retry.until = fleet.out.now() + first_retry;
  if (verb == Verb::drain && worker.is<Draining>()) std::get<Draining>(worker.state).has_taken_hold = true;
  if (verb == Verb::stop) end(fleet, worker);
  if (verb == Verb::forget) forget(fleet, worker);
}

void follow_failure(Fleet& fleet, Worker& worker, Verb verb, const std::string& problem) {
  // The scheduler of a cluster that is being deleted may go at any moment.
  const bool is_expected = verb == Verb::drain && fleet.usage.found_abandoned();
  worker.problem = problem;
  if (verb == Verb::stop && !fleet.is_present(worker.provider))
    worker.problem += ", with the scaler settings that started it";
  if (count_failure(worker.calls, fleet.out.now()) && !is_expected) {
    fleet.tell(Level::error, verb == Verb::stop ? "stop_failed" : "call_failed", worker,
               fmt::format("cannot {} {}: {}; will keep trying", explain::infinitive(verb), worker.name,
                           worker.problem));
  }
  // The next try under its name would wait for this stop, and its job with it.
  if (verb == Verb::stop && worker.start.has_failed && worker.holds_up_a_job() &&
      worker.calls.retry.failures == 1)
    blame(fleet, worker, "can be neither started nor stopped", Outcome::failed);
  if (verb == Verb::admit && fleet.observation.drain_removes())
    fleet.dismiss(worker, {plan::Cause::cannot_reopen});
}

void follow_refusal(Fleet& fleet, Worker& worker, const DrainRefusal& refusal) {
  if (!worker.refusal || worker.refusal->latest.why != refusal.why)
    fleet.tell(Level::info, "keep", worker, fmt::format("keeping {}: {}", worker.name, refusal.why));
  if (!worker.refusal || worker.refusal->latest.cause != refusal.cause)
    worker.refusal = std::make_unique<Refusal>();
  worker.refusal->latest = refusal;
  // Running work ends by itself, and asking about it disturbs nothing.
  worker.refusal->retry.fail(fleet.out.now(), 1s,
                             refusal.cause == DrainRefusal::Cause::results ? longest_refusal : 1s);
  if (worker.is<Draining>()) fleet.move(worker, move::Keep{});
}

void follow_upkeep(Fleet& fleet, const event::Answered& answer) {
  const Instant now = fleet.out.now();
  plan::Calls& calls = fleet.experience.upkeep[answer.verb];
  if (calls.awaited != answer.id) return;
  calls = {0, now, calls.retry};
  if (answer.problem) {
    // Those who have not been evacuated are asked again in any case.
    if (count_failure(calls, now) && answer.verb != Verb::evacuate)
      fleet.out.log(
          Level::error, "call_failed",
          fmt::format("cannot {}: {}; will keep trying", explain::infinitive(answer.verb), *answer.problem));
    return;
  }
  // The pause keeps a call without effect from spinning.
  calls.retry = {.until = now + (answer.verb == Verb::close ? 20ms : first_retry)};
  for (const auto& name : answer.workers) {
    const auto node = fleet.experience.health.nodes.find(name);
    if (node == fleet.experience.health.nodes.end()) continue;
    node->second.wish.job_must_stay = true;
    // Its job has begun, so the tries go on.
    if (answer.verb == Verb::give_up) node->second.wish.first_tried_at = now;
  }
}

}  // namespace

bool follow_launch(Fleet& fleet, CallId id, const StartResult& result) {
  Worker* found = fleet.roster.edit(result.name);
  if (found == nullptr || found->start.awaited != id) return true;
  Worker& worker = *found;
  StartProgress& start = worker.start;
  start.awaited = 0;
  start.has_had_turn = true;
  if (fleet.picks_nodes()) worker.calls.settled_at = fleet.out.now();
  if (worker.is_past_draining()) return false;

  const bool was_refused = result.outcome == Outcome::no_capacity || result.outcome == Outcome::throttled;
  if ((was_refused || !result.costs) && worker.phase == Phase::boot && !worker.presence.was_listed) {
    fleet.close_life(worker, worker.requested_at, false);
    worker.phase = Phase::queued;
  }
  // A start whose answer is lost may have left the worker half made, unless it had been answered before.
  const bool was_cut_short = start.launch == Launch::unanswered || worker.is_marked_starting();
  const bool has_succeeded =
      result.outcome == Outcome::accepted || (result.outcome == Outcome::unknown && !was_cut_short);
  start.launch = has_succeeded ? Launch::accepted : Launch::failed;
  if (result.outcome == Outcome::accepted) {
    worker.address = result.address;
    worker.presence.unseen_since = never;
  }
  fleet.save(worker);
  if (result.tariff) fleet.set_tariff(worker, *result.tariff);
  if (has_succeeded)
    return worker.origin == Origin::started && worker.is<Starting>() && !worker.dismissal &&
           !fleet.picks_nodes() && !result.tariff;
  if (result.outcome == Outcome::unknown) {
    start.has_failed = true;
    fleet.dismiss(worker, {plan::Cause::start_unknown});
  } else if (!worker.dismissal || (fleet.picks_nodes() && !start.has_failed)) {
    fail_start(fleet, worker, result.problem, result.outcome);
  }
  return false;
}

void follow_answer(Fleet& fleet, const event::Answered& answer) {
  if (answer.problem)
    fleet.out.note(answer.verb == Verb::stop ? effect::Count::failed_stop : effect::Count::failed_call);
  if (is_upkeep(answer.verb)) {
    follow_upkeep(fleet, answer);
    return;
  }
  const auto settle = [&](const std::string& name) -> Worker* {
    Worker* worker = fleet.roster.edit(name);
    if (worker == nullptr || worker->calls.awaited != answer.id) return nullptr;
    worker->calls = {0, fleet.out.now(), worker->calls.retry};
    return worker;
  };
  for (const auto& refusal : answer.refusals) {
    if (Worker* worker = settle(refusal.name)) follow_refusal(fleet, *worker, refusal);
  }
  for (const auto& name : answer.workers) {
    Worker* worker = settle(name);
    if (worker != nullptr && answer.problem) follow_failure(fleet, *worker, answer.verb, *answer.problem);
    if (worker != nullptr && !answer.problem) follow_success(fleet, *worker, answer.verb);
  }
}

}  // namespace ebb::engine
