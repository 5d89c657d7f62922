#pragma once

#include "ebb/policy/load.hpp"

namespace ebb::daemon {

// Every type of probe and scaler.
const policy::Schema& schema();

}  // namespace ebb::daemon
