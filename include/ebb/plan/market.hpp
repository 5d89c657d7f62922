#pragma once

#include "ebb/plan/packing.hpp"
#include "ebb/plan/pass.hpp"

namespace ebb::plan {

// A pool's demand, capacity and limits as a packing problem.
struct Market {
  PackingProblem problem;
  std::vector<Seat*> seat_of_bin;  // null for a worker that is not ours
};

Market survey(Pass& pass);

}  // namespace ebb::plan
