#pragma once

#include "ebb/cost/tally.hpp"
#include "ebb/store/database.hpp"

namespace ebb::store {

// By the pool's entry in the policy, and shape or tariff.
using Prices = std::map<std::pair<std::string, std::string>, cost::History>;

Prices read_prices(SQLite::Database& database);
// Reads on connections of its own, and never blocks the daemon. Throws Failure.
cost::Rows read_costs(const std::filesystem::path& file, const cost::Query& query);
// Kilowatt hours, by machines that were off. Nothing if no shape has ever had `watts`.
std::optional<double> read_saved_energy(const std::filesystem::path& file, const cost::Query& query);

}  // namespace ebb::store
