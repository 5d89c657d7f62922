#pragma once

#include "ebb/policy/load.hpp"

namespace ebb::policy {

// Reads one entry of `pools`.
Pool read_pool(const Field& field, const Schema& schema, bool removed);
std::optional<Budget> read_budget(const Field& field);

}  // namespace ebb::policy
