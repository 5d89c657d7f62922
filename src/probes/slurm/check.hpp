#pragma once

#include "ebb/pool/context.hpp"
#include "snapshot.hpp"

namespace ebb::probes::slurm {

// The lines of slurm.conf without which ebb must start and stop nothing.
Names lines_to_add(const Snapshot& snapshot, const PoolNodes& pool, Operator machines);
// The settings in slurm.conf that would defeat ebb or slow it, each with the line to write. `listed` are the
// nodes of all the policy's pools.
pool::Findings check_configuration(const Snapshot& snapshot, const PoolNodes& pool, Operator machines,
                                   const Names& listed);
pool::Finding check_clock(const Activity& activity, WallTime now);

}  // namespace ebb::probes::slurm
