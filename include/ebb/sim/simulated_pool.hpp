#pragma once

#include "ebb/cost/history.hpp"
#include "ebb/policy/policy.hpp"
#include "ebb/sim/trace.hpp"

namespace ebb::sim {

// A pool as a replay runs it: every shape has a size and a price, and nothing leads to a real scheduler or
// provider.
struct SimulatedPool {
  policy::Pool pool;
  std::vector<cost::History> prices;  // by shape
  std::optional<policy::Budget> overall_budget;
  std::string timezone;
  bool binds_at_submit = false;  // a job waits for the nodes that it was given, also if others come free
};

// What the policy leaves open comes from the daemon's database, or from a price file. Throws Failure.
SimulatedPool make_simulated_pool(const policy::Policy& policy, const policy::Pool& pool);

bool is_ledger(const std::filesystem::path& file);
// The work that the pool's workers have done.
Trace read_ledger(const std::filesystem::path& file, const SimulatedPool& simulated);

}  // namespace ebb::sim
