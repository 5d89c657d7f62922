#pragma once

#include "pass.hpp"

// Calls about workers and upkeep, from a pass to their answers.
namespace ebb::engine {

// Workers that one call, and one line of the journal, serve.
struct Action {
  Verb verb;
  plan::Reason reason;
  std::string_view shape;
  const Provider* provider;
  Names workers{};
  bool is_news = false;
};

// What the pass would do, in the order of the starts, the steps and the upkeep. New workers have no names
// yet.
std::vector<Action> actions_of(const Fleet& fleet, const Pass& pass);
LogLine describe(const Action& action);
// Changes the fleet as the pass says, and makes the calls.
void carry_out(Fleet& fleet, Pass& pass);
void call_upkeep(Fleet& fleet, const Action& action);

// Unless the pool `may_act`, all of the call is taken back.
effect::Call take_turn(Fleet& fleet, const event::Turn& turn, bool may_act);
// The starts of nodes go on once they are reserved.
void follow_reservation(Fleet& fleet, const event::Answered& answer);

// answers.cpp
// Returns whether the result is what the plan expected, and so leaves nothing to decide.
bool follow_launch(Fleet& fleet, CallId id, const StartResult& result);
void follow_answer(Fleet& fleet, const event::Answered& answer);

}  // namespace ebb::engine
