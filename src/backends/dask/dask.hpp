#pragma once

#include "ebb/backends/registry.hpp"

// A Dask scheduler, read through its HTTP routes and drained on its own port.
namespace ebb::dask {

void add_to(backends::Registry& registry);

std::shared_ptr<policy::ProbeSettings> read_probe(policy::Section& section, const policy::Pool& pool);

}  // namespace ebb::dask
