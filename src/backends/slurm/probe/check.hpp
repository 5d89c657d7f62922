#pragma once

#include "ebb/runtime/context.hpp"
#include "snapshot.hpp"

namespace ebb::slurm {

// The lines of slurm.conf without which ebb must start and stop nothing.
Names lines_to_add(const Snapshot& snapshot, const PoolNodes& pool, Operator machines);
// The settings in slurm.conf that would defeat ebb or slow it, each with the line to write. `listed` are the
// nodes of all the policy's pools.
runtime::Findings check_configuration(const Snapshot& snapshot, const PoolNodes& pool, Operator machines,
                                      const Names& listed);
runtime::Finding check_clock(const Activity& activity, WallTime now);

}  // namespace ebb::slurm
