#pragma once

#include "ebb/backends/registry.hpp"

// Dask clusters that local users make with ebb_dask.Cluster.
namespace ebb::users {

void add_to(backends::Registry& registry);

}  // namespace ebb::users
