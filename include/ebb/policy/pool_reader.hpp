#pragma once

#include "ebb/policy/load.hpp"

namespace ebb::policy {

// Reads one entry of `pools`.
Pool read_pool(const Field& field, const Schema& schema, bool removed);
// Reports a name that could not be written on a worker.
void check_name(std::string_view name, const Field& field);

}  // namespace ebb::policy
