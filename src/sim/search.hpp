#pragma once

#include "ebb/sim/replay.hpp"

namespace ebb::sim {

struct Choice {
  SimulatedPool pool;
  Outcome outcome{};
};

SimulatedPool with_rule(SimulatedPool pool, const policy::ScaleDown& rule);

// The subset of the pool's shapes, and the rule, that cost least within the mean wait; or else that wait
// least. `on_progress` is told which share is done.
Choice search(const Trace& trace, const SimulatedPool& pool, const Setup& setup, Duration mean_wait,
              const std::function<void(double)>& on_progress);

}  // namespace ebb::sim
