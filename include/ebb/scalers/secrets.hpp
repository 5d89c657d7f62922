#pragma once

#include "ebb/policy/command_line.hpp"

namespace ebb::scalers {

// Keeps the values of variables that are named like secrets out of the journal, which quotes commands'
// errors.
void guard_secrets(const policy::Variables& variables);

}  // namespace ebb::scalers
