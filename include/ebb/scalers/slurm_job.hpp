#pragma once

#include "ebb/pool/scaler.hpp"

namespace ebb::scalers {

// Workers that are Slurm jobs.
std::shared_ptr<policy::ScalerSettings> read_slurm_job_scaler(policy::Section& section,
                                                              const policy::Pool& pool,
                                                              const std::vector<policy::Shape>& shapes);

}  // namespace ebb::scalers
