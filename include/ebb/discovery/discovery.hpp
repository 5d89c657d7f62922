#pragma once

#include "ebb/pool/entry.hpp"

namespace ebb::discovery {

// A Dask probe with `discover`: each scheduler that it matches in Kubernetes becomes a pool.
std::shared_ptr<policy::ProbeSettings> read_dask_discovery(policy::Section& section,
                                                           const policy::Pool& pool);

}  // namespace ebb::discovery
