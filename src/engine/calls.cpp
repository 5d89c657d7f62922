#include "calls.hpp"

#include "ebb/explain/explain.hpp"

namespace ebb::engine {
namespace {

using plan::Cause;
using plan::Reason;

// A start that waits longer for its turn is billed, and timed, from then.
constexpr Duration negligible_wait = 1s;

Action& action_for(std::vector<Action>& actions, Verb verb, const Reason& reason, std::string_view shape,
                   const Provider* provider) {
  const auto found = std::ranges::find_if(actions, [&](const Action& each) {
    return each.verb == verb && each.provider == provider && each.shape == shape && each.reason == reason;
  });
  return found != actions.end() ? *found : actions.emplace_back(Action{verb, reason, shape, provider});
}

void add_start(std::vector<Action>& actions, const Fleet& fleet, const Pass& pass, const plan::Start& start,
               std::string_view name) {
  const policy::Shape& shape = fleet.policy->shapes[start.shape];
  const bool needs_words = start.reason.cause == Cause::for_forecast && fleet.out.is_heard();
  Action& action =
      action_for(actions, Verb::start,
                 needs_words ? Reason{Cause::for_forecast, 0, 0s,
                                      explain::case_for_reserve(pass.situation, pass.plan, start.shape)}
                             : start.reason,
                 shape.name, fleet.provider_of(shape));
  action.workers.emplace_back(name);
  action.is_news = true;
}

void add_steps_and_upkeep(std::vector<Action>& actions, const Pass& pass) {
  for (const auto& step : pass.steps) {
    const Worker& worker = *step.worker;
    const auto add = [&](Verb verb, const Reason& reason, bool is_news) {
      Action& action = action_for(actions, verb, reason, worker.shape, worker.provider);
      action.workers.push_back(worker.name);
      action.is_news = action.is_news || is_news;
    };
    std::visit(
        Overloaded{
            [&](Verb verb) { add(verb, {}, false); },
            // The drain of an empty worker is over at once, and its stop tells the story.
            [&](const move::Drain& drain) {
              add(Verb::drain, drain.reason, drain.reason && worker.has_work() && !worker.refusal);
            },
            [&](const move::Keep& keep) { add(Verb::keep, keep.reason, true); },
            [&](const move::Stop& stop) { add(Verb::stop, stop.reason, worker.calls.retry.failures == 0); },
            [](Withdraw) {},
        },
        step.what);
  }
  for (const auto& [verb, nodes] : pass.plan.upkeep) actions.push_back({verb, {}, "", nullptr, nodes, true});
}

Worker& add_new_worker(Fleet& fleet, const plan::Start& start) {
  const policy::Shape& shape = fleet.policy->shapes[start.shape];
  std::string name(start.node);
  // A replay's names are short enough for a string to hold in place.
  while (name.empty() || fleet.roster.find(name) != nullptr)
    name = fleet.out.is_heard() ? fleet.naming.make(shape.name, fleet.shared.random())
                                : std::to_string(fleet.out.next_id());
  Worker& worker = fleet.add(name, shape.name, *fleet.provider_of(shape), Origin::started);
  worker.state = Starting{.was_fenced = worker.gate() == Gate::fenced};
  if (worker.member != nullptr && worker.member->power == Power::wanted && !worker.busy())
    worker.origin = Origin::woken;
  worker.start.has_had_turn = false;
  if (shape.scale_up.per_minute || fleet.policy->defaults.scale_up.per_minute)
    fleet.experience.recent_starts.emplace_back(fleet.out.now(), shape.name);
  fleet.save(worker);
  return worker;
}

void withdraw(Fleet& fleet, Worker& worker) {
  fleet.close_life(worker, worker.requested_at, false);
  fleet.remove(worker);
  if (!fleet.experience.recent_starts.empty()) fleet.experience.recent_starts.pop_back();
}

effect::Call call_about(const Fleet& fleet, CallId id, Verb verb, Names workers) {
  effect::Call call{id, verb, std::move(workers)};
  if (call.workers.empty() || !fleet.out.is_heard()) return call;
  for (const auto& name : call.workers) {
    const Worker& worker = *fleet.roster.find(name);
    const bool has_scheduler_size =
        !worker.rules->nodes.empty() && worker.member != nullptr && worker.member->kind;
    call.subjects.push_back(
        {worker.address,
         has_scheduler_size ? fleet.observation.kinds[*worker.member->kind].size : worker.rules->size,
         worker.boot_deadline()});
  }
  if (verb > Verb::stop) return call;
  const Worker& first = *fleet.roster.find(call.workers.front());
  call.scaler = first.provider->settings;
  call.text = fleet.observation.scheduler_address;
  call.shape = {fleet.policy, first.rules};
  if (first.rules != &fleet.policy->defaults) return call;
  const auto removed = std::make_shared<policy::Shape>(fleet.policy->defaults);
  removed->name = first.shape;
  call.shape = removed;
  return call;
}

void call_workers(Fleet& fleet, Action action) {
  const CallId id = fleet.out.next_id();
  const bool launches = action.verb == Verb::start || action.verb == Verb::resume_start;
  for (const auto& name : action.workers) {
    Worker& worker = *fleet.roster.edit(name);
    (launches ? worker.start.awaited : worker.calls.awaited) = id;
  }
  const Verb verb = action.verb == Verb::start && fleet.picks_nodes() ? Verb::reserve : action.verb;
  effect::Call call = call_about(fleet, id, verb, std::move(action.workers));
  if (!call.shape && verb == Verb::start) call.shape = {fleet.policy, fleet.policy->find_shape(action.shape)};
  fleet.out.send(std::move(call));
}

// Returns whether the start goes ahead.
bool begin_start(Fleet& fleet, Worker& worker, Verb verb, bool may_act) {
  const Instant now = fleet.out.now();
  // One that was called off meanwhile must not start after its stop.
  if (!worker.in_service()) {
    follow_launch(fleet, worker.start.awaited, {worker.name, StartResult::Outcome::unknown});
    return false;
  }
  // A node's job waits for that very node.
  const plan::ShapeHealth& health = fleet.experience.health.shape(worker.shape);
  const bool has_waited = now > worker.requested_at + negligible_wait;
  const bool is_futile =
      has_waited && !fleet.picks_nodes() && now < std::max(health.paused_until(), health.throttle.until);
  if (!may_act || !fleet.shared.can_record || is_futile || worker.rules == &fleet.policy->defaults) {
    withdraw(fleet, worker);
    return false;
  }
  if (verb == Verb::reserve) return true;
  worker.start.has_had_turn = true;
  if (has_waited) {
    fleet.close_life(worker, worker.requested_at, false);
    worker.requested_at = now;
    worker.start.unwatched = 0s;
    fleet.save(worker);
  }
  return true;
}

}  // namespace

std::vector<Action> actions_of(const Fleet& fleet, const Pass& pass) {
  std::vector<Action> actions;
  for (const auto& start : pass.plan.starts) add_start(actions, fleet, pass, start, start.node);
  add_steps_and_upkeep(actions, pass);
  return actions;
}

LogLine describe(const Action& action) {
  return explain::describe(action.verb, std::string(action.shape), action.workers,
                           explain::words(action.reason), action.is_news);
}

void carry_out(Fleet& fleet, Pass& pass) {
  std::vector<Action> actions;
  for (const auto& start : pass.plan.starts)
    add_start(actions, fleet, pass, start, add_new_worker(fleet, start).name);
  if (fleet.picks_nodes() && !actions.empty())
    std::erase_if(fleet.others, [&](const Member* node) { return fleet.roster.find(node->name) != nullptr; });
  add_steps_and_upkeep(actions, pass);
  for (auto& step : pass.steps) {
    Worker& worker = fleet.roster.edit(*step.worker);
    std::visit(Overloaded{[](Verb) {}, [&](Withdraw) { withdraw(fleet, worker); },
                          [&](auto& move) { fleet.move(worker, std::move(move)); }},
               step.what);
  }
  for (auto& action : actions) {
    if (is_upkeep(action.verb)) {
      call_upkeep(fleet, action);
      continue;
    }
    if (fleet.out.is_heard()) fleet.out.send(effect::Log{describe(action)});
    if (action.verb != Verb::keep) call_workers(fleet, std::move(action));
  }
}

void call_upkeep(Fleet& fleet, const Action& action) {
  const CallId id = fleet.experience.upkeep[action.verb].awaited = fleet.out.next_id();
  fleet.out.note(effect::Log{describe(action)});
  fleet.out.send(effect::Call{.id = id,
                              .verb = action.verb,
                              .workers = action.workers,
                              .scaler = action.provider != nullptr ? action.provider->settings : nullptr});
}

effect::Call take_turn(Fleet& fleet, const event::Turn& turn, bool may_act) {
  Names going_ahead;
  for (const auto& name : turn.workers) {
    Worker* worker = fleet.roster.edit(name);
    if (worker == nullptr ||
        (turn.verb == Verb::stop ? worker->calls.awaited : worker->start.awaited) != turn.id)
      continue;
    if (turn.verb == Verb::stop &&
        (!may_act || (!find_waiver(fleet, *worker) && !looks_idle(fleet, *worker, fleet.out.now()))))
      worker->calls.awaited = 0;
    else if (turn.verb == Verb::stop || turn.verb == Verb::resume_start ||
             begin_start(fleet, *worker, turn.verb, may_act))
      going_ahead.push_back(name);
  }
  effect::Call call = call_about(fleet, turn.id, turn.verb, std::move(going_ahead));
  const auto is_in_call = [&](const std::string& name) { return contains(call.workers, name); };
  for (const auto& request : fleet.observation.nodes.requests) {
    if (call.verb == Verb::start && request.given.size() > 1 &&
        std::ranges::any_of(request.given, is_in_call))
      call.together.push_back(request.given);
  }
  return call;
}

void follow_reservation(Fleet& fleet, const event::Answered& answer) {
  Names reserved;
  for (const auto& name : answer.workers) {
    const Worker* worker = fleet.roster.find(name);
    if (worker == nullptr || worker->start.awaited != answer.id) continue;
    if (answer.problem)
      follow_launch(fleet, answer.id, {name, StartResult::Outcome::failed, *answer.problem});
    else
      reserved.push_back(name);
  }
  if (!reserved.empty()) fleet.out.send(call_about(fleet, answer.id, Verb::start, std::move(reserved)));
}

}  // namespace ebb::engine
