#pragma once

#include "ebb/policy/command_line.hpp"

namespace ebb::runtime {

// Keeps the values of variables with names like API_KEY out of the journal, should a command print them.
void guard_secrets(const policy::Variables& variables);

// The same for what the files hold, which a command of an earlier daemon may print.
void guard_secrets(const policy::SecretFiles& files);

// What the file holds now, guarded. Throws Failure.
std::string read_secret(const std::filesystem::path& file);

}  // namespace ebb::runtime
