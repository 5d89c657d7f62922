#pragma once

#include <functional>

#include "queue.hpp"

namespace ebb::slurm {

// Adds each stay of a job, running or lately ended, on a node for which `is_ours` holds.
void add_runs(const std::vector<Job>& jobs, const std::function<bool(const std::string&)>& is_ours,
              Observation& observation);

}  // namespace ebb::slurm
