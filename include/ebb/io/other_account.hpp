#pragma once

#include "ebb/io/child.hpp"

namespace ebb::io {

// Runs a command that prints nothing of use as another user, with no more than its own environment. Root does
// so directly. A service goes through ebb-as@USER.service, which the admin allows for each user. Throws
// Failure unless the command succeeds.
Task<> run_as(std::string user, Command command);

// A command as a unit is handed it, in a credential.
std::string describe_for_unit(const Command& command);
// What those units run. Throws Failure.
[[noreturn]] void become_described_command();

}  // namespace ebb::io
