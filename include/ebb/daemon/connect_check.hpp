#pragma once

#include <map>

#include "ebb/policy/policy.hpp"
#include "ebb/runtime/context.hpp"

namespace ebb::daemon {

// Tries each pool's probe and scalers, all at once, and changes nothing. By pool.
std::map<std::string, runtime::Findings> check_connections(const policy::Policy& policy);
// Opens all that the policy's pools hold closed in their schedulers, and lifts their protection of pods.
void release_all(const policy::Policy& policy);

}  // namespace ebb::daemon
