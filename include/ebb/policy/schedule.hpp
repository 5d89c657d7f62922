#pragma once

#include "ebb/policy/policy.hpp"

namespace ebb::policy {

class Field;

// A pool's limits at one time.
struct Limits {
  int min = 0;
  int max = 0;
  int spare = 0;
  WallTime until = WallTime::max();  // when they may next change
};

// Where windows overlap, the later one wins for each key that it gives.
Limits limits_at(const Pool& pool, WallTime time);
// At any time of the week.
int highest_max(const Pool& pool);

// Reads `schedule` for a pool whose own limits have been read.
std::vector<Window> read_schedule(const Field& field, const Pool& pool);
// Returns the name, or throws Failure.
std::string parse_timezone(const std::string& name);

}  // namespace ebb::policy
