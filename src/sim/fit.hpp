#pragma once

#include "ebb/sim/simulated_pool.hpp"
#include "scheduler.hpp"

// How a trace's jobs fit a pool's shapes.
namespace ebb::sim {

// A shape whose memory the policy does not give has room for any job's.
std::vector<Kind> kinds_of(const SimulatedPool& simulated);
// No less than the pool could ever have at once, in thousandths of a core.
std::int64_t capacity_of(const SimulatedPool& simulated);
// Nothing if the pool could never run the job.
std::optional<Request> request_of(const Job& job, const Trace& trace, const SimulatedPool& simulated,
                                  const std::vector<Kind>& kinds, bool exclusive);

}  // namespace ebb::sim
