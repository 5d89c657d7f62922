#pragma once

#include "ebb/pool/probe.hpp"

namespace ebb::probes {

// A Slurm controller's queue, and the nodes that the pool's shapes list.
std::shared_ptr<policy::ProbeSettings> read_slurm_probe(policy::Section& section, const policy::Pool& pool);

}  // namespace ebb::probes
