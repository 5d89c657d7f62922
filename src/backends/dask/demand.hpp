#pragma once

#include "ebb/model/observation.hpp"
#include "ebb/policy/policy.hpp"
#include "replies.hpp"

namespace ebb::dask {

// Dask starts to spill at this share of a worker's memory, so results are never packed tighter.
inline constexpr double fullest = 0.6;

// What a stock scheduler's counts and page come to: one group of tasks, whose resources cannot be seen.
TaskGroup estimate_tasks(const Counts& counts, const WorkersPage& page);
// Adds the needs and the demand.
void add_demand(const std::vector<TaskGroup>& tasks, Observation& observation);
// How many workers the pool needs for the results to fit, given that `ours` of the rows' workers are its own.
int workers_for_results(const policy::Pool& pool, const std::vector<WorkerRow>& rows, std::int64_t held_bytes,
                        int ours);

}  // namespace ebb::dask
