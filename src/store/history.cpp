#include "ebb/store/history.hpp"

#include <sstream>

#include <SQLiteCpp/SQLiteCpp.h>
#include <fmt/core.h>

#include "ebb/model/run.hpp"

namespace ebb::store {

void read_work(SQLite::Database& database, const std::string& pool,
               const std::function<void(const Work&)>& take) {
  SQLite::Statement query(database, R"(
    WITH ours AS (SELECT id, shape FROM workers WHERE pool = ?1 OR (pool > ?1 || '/' AND pool < ?1 || '0')),
    jobs AS (
      SELECT began, iif(count(ended) = count(*), max(ended), NULL), min(shape), count(*), 1.0 * sum(share) / ?2,
               min(began, coalesce(min(submitted), began))
        FROM runs JOIN ours ON id = worker GROUP BY began, job)
    SELECT * FROM jobs
    UNION ALL
    SELECT began, ended, shape, 1, 1, began FROM spans JOIN ours ON id = worker
    WHERE phase = 'busy' AND NOT EXISTS (SELECT * FROM jobs)
    ORDER BY 6)");
  query.bind(1, pool);
  query.bind(2, whole_share);
  while (query.executeStep()) {
    take({query.getColumn(0).getInt64(),
          query.isColumnNull(1) ? std::nullopt : std::optional(query.getColumn(1).getInt64()),
          query.getColumn(2).getString(), query.getColumn(3).getInt(), query.getColumn(4).getDouble(),
          query.getColumn(5).getInt64()});
  }
}

std::string shape_setting(const std::string& pool, const std::string& shape, std::string_view what) {
  return fmt::format("shape {} {} {}", pool, shape, what);
}

std::string size_text(const Resources& size) {
  std::string text = fmt::format("{} {} {}", size.millicores, size.memory, size.amount("gpu"));
  for (const auto& [name, amount] : size.named) {
    if (name.starts_with("gpu:")) text += fmt::format(" {} {}", name, amount);
  }
  return text;
}

std::optional<Resources> read_size(SQLite::Database& database, const std::string& pool,
                                   const std::string& shape) {
  SQLite::Statement query(database, "SELECT value FROM settings WHERE key = ?");
  query.bind(1, shape_setting(pool, shape, "size"));
  std::istringstream text(query.executeStep() ? query.getColumn(0).getString() : "");
  Resources size;
  double gpus = 0;
  if (!(text >> size.millicores >> size.memory >> gpus) || size.millicores <= 0) return std::nullopt;
  if (gpus > 0) size.named["gpu"] = gpus;
  for (std::string type; text >> type >> gpus;) size.named[type] = gpus;
  return size;
}

}  // namespace ebb::store
