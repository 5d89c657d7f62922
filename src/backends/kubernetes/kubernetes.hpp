#pragma once

#include "ebb/backends/registry.hpp"

// Workers that are pods, and the Dask clusters that `discover` finds.
namespace ebb::kube {

void add_to(backends::Registry& registry);

std::shared_ptr<policy::ProbeSettings> read_discovery(policy::Section& section, const policy::Pool& pool);

}  // namespace ebb::kube
