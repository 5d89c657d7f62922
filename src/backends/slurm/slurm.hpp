#pragma once

#include "ebb/backends/registry.hpp"

// A Slurm controller's queue and nodes, and workers that are its jobs.
namespace ebb::slurm {

void add_to(backends::Registry& registry);

std::shared_ptr<policy::ProbeSettings> read_probe(policy::Section& section, const policy::Pool& pool);
std::shared_ptr<policy::ScalerSettings> read_job_scaler(policy::Section& section, const policy::Pool& pool,
                                                        const std::vector<policy::Shape>& shapes);
// Returns once no daemon on this machine is still starting one of the job's nodes.
io::Task<> run_prolog();

}  // namespace ebb::slurm
