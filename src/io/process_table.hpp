#pragma once

#include <vector>

#include "ebb/io/child.hpp"

namespace ebb::io {

struct Process {
  pid_t id = 0;
  pid_t parent = 0;
  Environment tags;  // its variables that start with EBB_
};

using ProcessTable = std::vector<Process>;

// The live processes of our account, as read after the call. Those who ask at about the same time share a
// read.
Task<std::shared_ptr<const ProcessTable>> read_process_table();
// The processes that carry the tag with this value, and all their descendants.
std::vector<pid_t> family_tagged(const ProcessTable& table, const std::string& tag, const std::string& value);

}  // namespace ebb::io
