#pragma once

#include "ebb/sim/replay.hpp"

namespace ebb::sim {

struct Trial {
  std::optional<policy::ScaleDown> rule;  // nothing for the policy as it is
  Outcome outcome{};

  [[nodiscard]] bool learns() const { return rule && rule->wait_weight; }
};

struct Sweep {
  std::vector<Trial> trials;  // fixed graces, shortest first; `auto`, lightest first; the policy as it is
  std::size_t best = 0;       // wastes least among those that wait no longer than the policy as it is
};

// Replays the trace under a range of rules for scaling down, on all cores. `on_trial` is told how many are
// done, and of how many.
Sweep sweep(const Trace& trace, const SimulatedPool& simulated, const Setup& setup,
            const std::function<void(std::size_t, std::size_t)>& on_trial);

}  // namespace ebb::sim
