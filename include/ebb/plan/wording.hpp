#pragma once

#include <optional>

#include "ebb/plan/fleet.hpp"

namespace ebb::plan {

// The journal line for an action, before the fleet has applied it or after.
Event describe(const Action& action, const Fleet& fleet);
// Why the demand at `index` of the fleet's observation waits.
std::string why_waiting(const Fleet& fleet, const Plan& plan, std::size_t index, Instant now);
// Why a worker is alive, and what is wrong with it.
std::string why_alive(const Worker& worker, const Verdict& verdict, Instant now);
// The plan's and the observation's notices, and one for each lasting reason that work gets no worker.
std::vector<Notice> notices(const Fleet& fleet, const Plan& plan, Instant now);

}  // namespace ebb::plan
