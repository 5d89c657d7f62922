#pragma once

#include <optional>

#include "ebb/policy/policy.hpp"

namespace ebb::dask {

bool runs_dask_worker(const Names& arguments);
// Gives a Dask worker's command its name, and the size of its shape. Any other command is returned as it is.
Names fit_dask_worker(Names arguments, const std::string& name, const policy::Shape& shape);

}  // namespace ebb::dask
