#pragma once

#include <vector>

#include "ebb/io/child.hpp"

namespace ebb::io {

struct Process {
  pid_t id = 0;
  pid_t parent = 0;
  Environment tags;  // its variables that start with EBB_
};

// The live processes of our account. A table read within the last moment may be returned again.
const std::vector<Process>& process_table();
void forget_process_table();
// The processes that carry the tag with this value, and all their descendants.
std::vector<pid_t> family_tagged(const std::string& tag, const std::string& value);

}  // namespace ebb::io
