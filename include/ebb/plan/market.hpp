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
// Keeps the first of the idle workers that the shape's forecast finds worth it. Returns how many more are.
int follow_forecast(Pass& pass, std::size_t shape, const Market& market, const Packing& packing,
                    std::vector<Seat*> idle);

}  // namespace ebb::plan
