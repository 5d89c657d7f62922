#pragma once

#include <optional>

#include "ebb/policy/policy.hpp"

namespace ebb::scalers {

// Where the options begin, if this command runs a Dask worker.
std::optional<std::size_t> dask_worker_options(const Names& arguments);
// Gives a Dask worker's command its name, and the size of its shape. Any other command is returned as it is.
Names fit_dask_worker(Names arguments, const std::string& name, const policy::Shape& shape);

}  // namespace ebb::scalers
