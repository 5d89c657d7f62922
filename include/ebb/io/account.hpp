#pragma once

#include <string>

#include "ebb/io/async.hpp"
#include "ebb/model/text.hpp"

namespace ebb::io {

// A local user.
struct Account {
  unsigned id = 0;
  std::string name;
  Names groups{};
};

// The directory may be slow, so another thread asks it. Throws Failure if the user has no name.
Task<Account> find_account(unsigned id);

}  // namespace ebb::io
