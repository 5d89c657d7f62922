#pragma once

#include "ebb/policy/reader.hpp"
#include "ebb/pool/probe.hpp"

namespace ebb::probes {

// A Slurm controller's queue, and the nodes that the pool's shapes list.
std::shared_ptr<policy::ProbeSettings> read_slurm_probe(policy::Section& section, const policy::Pool& pool);
// Returns once no daemon on this machine is still starting one of the nodes.
io::Task<> await_slurm_nodes(std::string hostlist);

}  // namespace ebb::probes
