#pragma once

#include "ebb/model/naming.hpp"
#include "ebb/model/text.hpp"
#include "replies.hpp"

namespace ebb::dask {

// With --nworkers, each process adds "-N" to its worker's name.
std::string_view worker_of(const Naming& naming, std::string_view process);
// Those of the workers that must stay for all results to fit into the rest.
Names needed_for_results(const State& state, const Naming& naming, const Names& workers);

}  // namespace ebb::dask
