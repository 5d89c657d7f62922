#pragma once

#include "engine/fleet.hpp"
#include "engine/pass.hpp"

// What a pool takes, or could take, of the limits that it shares.
namespace ebb::engine {

// Sets which of its workers are leaving or idle, and how many it could use.
void note_use(const Pass& pass, Share& share);
// What the running jobs cost their submitters.
PayerShares shares_of_jobs(const Fleet& fleet);
// The budgets of all who have a job waiting or running.
plan::Quotas budgets_of_submitters(const Fleet& fleet, const policy::Pool& entry, Moment now);

}  // namespace ebb::engine
