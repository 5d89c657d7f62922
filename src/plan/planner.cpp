#include "ebb/plan/planner.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "ebb/plan/pass.hpp"
#include "node_planner.hpp"

namespace ebb::plan {
namespace {

void note_rivals(Pass& pass) {
  for (std::size_t i = 0; i < pass.policy.scalers.size(); ++i) {
    const Names& rivals = pass.fleet.sight(i).rivals;
    if (rivals.empty()) continue;
    pass.plan.notices.push_back(
        {"rivals",
         fmt::format("found {} of a pool with this name under another owner, such as {}; ebb leaves them "
                     "alone, so if `name` was changed, stop them by hand",
                     counted(std::ssize(rivals), "worker"), excerpt(rivals.front()))});
  }
}

void seat_workers(Pass& pass) {
  const auto seat = [&](const Worker& worker) {
    pass.seats.push_back({.worker = &worker, .verdict = {&worker, "the pool is paused", never, true}});
  };
  const auto& awake = pass.fleet.roster().awake();
  // Any worker may be the one to take over results.
  const auto holds_results = [](const Worker* worker) {
    return worker != nullptr && worker->holds_results();
  };
  pass.plan.judges_all = pass.conditions.explains || pass.fleet.blind() || busy_ones_may_leave(pass) ||
                         std::ranges::any_of(awake, holds_results);
  pass.seats.reserve(pass.plan.judges_all ? pass.fleet.workers().size() : awake.size());
  if (pass.plan.judges_all) {
    for (const auto& [name, worker] : pass.fleet.workers()) seat(worker);
    return;
  }
  for (const Worker* worker : awake) {
    if (worker != nullptr) seat(*worker);
  }
}

}  // namespace

std::size_t Pass::act(Verb verb, std::string_view shape, std::string_view worker, std::string_view reason) {
  auto action = std::ranges::find_if(plan.actions, [&](const Action& other) {
    return other.verb == verb && other.shape == shape && other.reason == reason;
  });
  if (action == plan.actions.end()) {
    action = plan.actions.insert(action, {verb, std::string(shape), {}, std::string(reason)});
  }
  action->workers.emplace_back(worker);
  return static_cast<std::size_t>(action - plan.actions.begin());
}

bool Pass::reached(Instant time) {
  if (time > now) plan.wake_at = std::min(plan.wake_at, time);
  return time <= now;
}

bool Pass::read_since(Instant time) {
  if (observation.began < time) plan.read_at = std::min(plan.read_at, time);
  return observation.began >= time;
}

Plan make_plan(const Fleet& fleet, const Conditions& conditions, Instant now) {
  Pass pass{fleet, fleet.policy(), fleet.observation(), conditions, now};
  pass.plan.limits = policy::limits_at(pass.policy, conditions.wall);
  if (pass.plan.limits.until != WallTime::max())
    pass.reached(pass.moment().instant_of(pass.plan.limits.until));
  const auto learns = [](const policy::Shape& shape) { return shape.scale_down.wait_weight.has_value(); };
  if (std::ranges::any_of(pass.policy.shapes, learns)) pass.plan.foresights.resize(pass.policy.shapes.size());
  seat_workers(pass);
  if (conditions.hold != Hold::paused) {
    find_leavers(pass);
    if (!fleet.blind()) scale_up(pass);
    shepherd(pass);
  } else if (!fleet.blind()) {
    reopen_half_drained(pass);
    if (fleet.picks_nodes()) close_all_nodes(pass);
  }
  note_rivals(pass);
  pass.plan.budget = conditions.finances.budget;
  pass.plan.verdicts.reserve(pass.seats.size());
  for (const auto& seat : pass.seats) pass.plan.verdicts.push_back(seat.verdict);
  return std::move(pass.plan);
}

}  // namespace ebb::plan
