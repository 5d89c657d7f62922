#pragma once

#include "ebb/pool/scaler.hpp"

namespace ebb::scalers {

// Workers that are processes on this machine: systemd units when ebb is a service, and plain processes when
// not.
std::shared_ptr<policy::ScalerSettings> read_process_scaler(policy::Section& section,
                                                            const policy::Pool& pool,
                                                            const std::vector<policy::Shape>& shapes);

}  // namespace ebb::scalers
