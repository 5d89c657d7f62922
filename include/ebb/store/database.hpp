#pragma once

#include <filesystem>
#include <memory>

#include <SQLiteCpp/Database.h>

namespace ebb::store {

inline constexpr std::string_view database_name = "ebb.db";

int schema_version();
// Creates the database or brings it up to date. A damaged or newer one is left as it is, and Failure thrown.
std::unique_ptr<SQLite::Database> open_database(const std::filesystem::path& file);
// For reading only, beside a daemon or without one.
std::unique_ptr<SQLite::Database> read_database(const std::filesystem::path& file);
// A copy in memory, up to date, of the database if there is one.
std::unique_ptr<SQLite::Database> copy_database(const std::filesystem::path& file);

}  // namespace ebb::store
