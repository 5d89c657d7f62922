#pragma once

#include "ebb/pool/probe.hpp"

namespace ebb::probes {

// A Dask scheduler, read through its HTTP routes.
std::shared_ptr<policy::ProbeSettings> read_dask_probe(policy::Section& section, const policy::Pool& pool);

}  // namespace ebb::probes
