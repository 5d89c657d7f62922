#pragma once

#include "ebb/pool/scaler.hpp"

namespace ebb::scalers {

// Machines that the site's own start, stop and list commands manage.
std::shared_ptr<policy::ScalerSettings> read_command_scaler(policy::Section& section,
                                                            const policy::Pool& pool,
                                                            const std::vector<policy::Shape>& shapes);

}  // namespace ebb::scalers
