#pragma once

#include <functional>
#include <optional>

#include "ebb/model/money.hpp"
#include "ebb/model/resources.hpp"
#include "ebb/store/database.hpp"

// What a replay reads from the database.
namespace ebb::store {

struct Work {
  Millis began = 0;
  std::optional<Millis> ended;
  std::string shape;
  int workers = 1;
  double share = 1;  // how many whole workers it took up
  Millis submitted = 0;
};

// In the order in which it was submitted: each job, or where the scheduler names none, each spell that a
// worker was busy.
void read_work(SQLite::Database& database, const std::string& pool,
               const std::function<void(const Work&)>& take);

// What has been learnt of a pool's shape is a setting of this name.
std::string shape_setting(const std::string& pool, const std::string& shape, std::string_view what);
// The same for the pool as a whole. Both go with the pool.
inline std::string pool_setting(const std::string& pool, std::string_view what) {
  return shape_setting(pool, "*", what);
}
std::string size_text(const Resources& size);
// As the scheduler last gave it.
std::optional<Resources> read_size(SQLite::Database& database, const std::string& pool,
                                   const std::string& shape);

}  // namespace ebb::store
