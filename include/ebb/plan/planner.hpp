#pragma once

#include "ebb/plan/fleet.hpp"

namespace ebb::plan {

// What to do for a pool now, and why. A pure function.
Plan make_plan(const Fleet& fleet, const Conditions& conditions, Instant now);

}  // namespace ebb::plan
