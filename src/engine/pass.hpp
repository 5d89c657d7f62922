#pragma once

#include "ebb/plan/plan.hpp"
#include "fleet.hpp"

namespace ebb::engine {

// What is settled outside a fleet, and handed to each of its passes.
struct Conditions {
  Moment now;
  plan::Quotas quotas;
  plan::Hold hold;
  bool retiring;
  bool explains;  // every worker is to be judged
  bool may_start_workers;
  plan::Quotas payer_budgets;
};

// A start that is called off before its turn.
struct Withdraw {};

// The next thing to do about one worker: a move, or a call that is none.
struct Step {
  const Worker* worker;
  std::variant<Verb, move::Drain, move::Keep, move::Stop, Withdraw> what;
};

// Why a worker is alive.
struct Status {
  plan::Cause why = plan::Cause::paused;
  Instant until = never;
  bool may_rest = false;
};

// One decision about a pool, which changes nothing yet: a plan, and the steps that follow from it. Valid
// until the fleet changes.
struct Pass {
  Pass(const Fleet& fleet, Conditions conditions);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  std::vector<const Worker*> workers;  // those of the situation
  plan::Situation situation;
  plan::Plan plan;
  std::vector<Status> statuses;  // one for each worker
  std::vector<Step> steps;
};

// steps.cpp: fills in the statuses and the steps.
void choose_steps(const Fleet& fleet, Pass& pass);

}  // namespace ebb::engine
