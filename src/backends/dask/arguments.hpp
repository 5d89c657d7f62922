#pragma once

#include <optional>

#include "ebb/policy/policy.hpp"

namespace ebb::dask {

bool runs_dask_worker(const Names& arguments);
// What a Dask worker's own flags say of all its processes together. Zero where they are silent.
Resources size_in_flags(Names arguments);
// Gives a Dask worker's command its name, and the size of its shape. Any other command is returned as it is.
Names fit_dask_worker(Names arguments, const std::string& name, const policy::Shape& shape);

}  // namespace ebb::dask
