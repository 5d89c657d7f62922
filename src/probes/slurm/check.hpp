#pragma once

#include "cluster.hpp"
#include "ebb/pool/context.hpp"

namespace ebb::probes::slurm {

// The settings in slurm.conf that would defeat ebb or slow it, each with the line to write.
pool::Findings check_configuration(const Configuration& configuration, bool power_saving,
                                   std::int64_t nodes_at_most);
pool::Finding check_clock(const Activity& activity, WallTime now);
// The time within which Slurm gives a job to an idle node, if need be by backfilling.
Duration placement_time(const Configuration& configuration);

}  // namespace ebb::probes::slurm
