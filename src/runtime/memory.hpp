#pragma once

#include "ebb/engine/events.hpp"
#include "ebb/policy/load.hpp"
#include "ebb/store/store.hpp"

namespace ebb::runtime {

// What the store has of a pool, with each worker's scaler settings read again. Nothing for a discovered pool
// that it does not know.
std::optional<engine::Memory> read_memory(store::Store& store, const policy::Pool& pool,
                                          const policy::Schema& schema);

}  // namespace ebb::runtime
