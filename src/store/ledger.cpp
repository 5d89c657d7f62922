#include "ebb/store/ledger.hpp"

#include <future>

#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/VariadicBind.h>
#include <sqlite3.h>

#include "ebb/cost/energy.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/naming.hpp"

namespace ebb::store {
namespace {

// A daemon with workers notes much more often than this that it is alive.
constexpr Millis longest_silence = 15'000;

// The rows of one table for a range of workers, in their order. SQLiteCpp counts a reference for each cell
// that is read, which here would be most of the time.
class Cursor {
 public:
  Cursor(SQLite::Database& database, const std::string& sql, std::int64_t first, std::int64_t last) {
    sqlite3_stmt* prepared = nullptr;
    database.check(sqlite3_prepare_v2(database.getHandle(), sql.c_str(), -1, &prepared, nullptr));
    statement_.reset(prepared);
    sqlite3_bind_int64(prepared, 1, first);
    sqlite3_bind_int64(prepared, 2, last);
    next();
  }

  void next() {
    const int result = sqlite3_step(statement_.get());
    if (result != SQLITE_ROW && result != SQLITE_DONE) throw Failure("{}", sqlite3_errstr(result));
    worker_ = result == SQLITE_ROW ? number(0) : cost::open_ended;
  }

  // Passes over the rows of all earlier workers.
  void skip_to(std::int64_t worker) {
    if (worker_ >= worker) return;
    sqlite3_reset(statement_.get());
    sqlite3_bind_int64(statement_.get(), 1, worker);
    next();
  }

  [[nodiscard]] std::int64_t worker() const { return worker_; }
  [[nodiscard]] std::int64_t number(int column) const {
    return sqlite3_column_int64(statement_.get(), column);
  }
  [[nodiscard]] std::string_view text(int column) const {
    sqlite3_value* value = sqlite3_column_value(statement_.get(), column);
    const auto* bytes = static_cast<const char*>(sqlite3_value_blob(value));
    return {bytes, static_cast<std::size_t>(sqlite3_value_bytes(value))};
  }

 private:
  std::unique_ptr<sqlite3_stmt, decltype([](sqlite3_stmt* statement) { sqlite3_finalize(statement); })>
      statement_;
  std::int64_t worker_ = 0;
};

Phase phase_named(std::string_view name) {
  if (name == "busy") return Phase::busy;
  if (name == "idle") return Phase::idle;
  return name == "boot" ? Phase::boot : Phase::queued;
}

// Each column costs as much to read as to add up, so a name is read only if the query needs it.
template <class Record>
class NameColumns {
 public:
  struct Column {
    cost::Grouping grouping;
    const char* sql;
    std::string Record::* field;
  };

  NameColumns(const cost::Query& query, std::vector<Column> columns) : columns_(std::move(columns)) {
    std::erase_if(columns_, [&](const Column& column) { return !query.reads(column.grouping); });
  }

  [[nodiscard]] std::string sql() const {
    std::string text;
    for (const auto& column : columns_) text += fmt::format(", {}", column.sql);
    return text;
  }

  void read(const Cursor& cursor, int first, Record& record) const {
    for (const auto& column : columns_) record.*column.field = cursor.text(first++);
  }

 private:
  std::vector<Column> columns_;
};

// Walks the three tables side by side, in one snapshot.
cost::Tally tally(SQLite::Database& database, const Prices& prices, const cost::Query& query,
                  std::int64_t first, std::int64_t last) {
  // Most of an old ledger lies before today, or this month.
  const std::string recent =
      query.since > 0 ? fmt::format("AND (ended IS NULL OR ended + minimum > {})", query.since) : "";
  using enum cost::Grouping;
  const NameColumns<cost::Life> of_life(query,
                                        {{worker, "name", &cost::Life::name},
                                         {space, "namespace", &cost::Life::space},
                                         {query.reads(account) ? account : user, "user", &cost::Life::user}});
  const NameColumns<Run> of_run(
      query, {{job, "job", &Run::job}, {user, "user", &Run::user}, {account, "account", &Run::account}});
  Cursor workers(database,
                 fmt::format("SELECT id, pool, shape, ended, minimum, estimated, tariff {} FROM workers "
                             "WHERE id BETWEEN ? AND ? {} ORDER BY id",
                             of_life.sql(), recent),
                 first, last);
  Cursor spans(database,
               "SELECT worker, began, phase FROM spans WHERE worker BETWEEN ? AND ? ORDER BY worker, began",
               first, last);
  Cursor runs(database,
              fmt::format("SELECT worker, began, ended, share, estimated {} FROM runs "
                          "WHERE worker BETWEEN ? AND ? ORDER BY worker, began",
                          of_run.sql()),
              first, last);
  const cost::History unpriced;
  const cost::History* history = &unpriced;
  cost::Tally sums(query);
  cost::Life life;
  std::string tariff;
  // With no daemon to watch them, nobody knows whether the workers that had not ended still run.
  const bool is_unwatched =
      database.execAndGet("SELECT coalesce(max(value + 0), 0) FROM settings WHERE key = 'alive'").getInt64() +
          longest_silence <
      query.now;

  for (; workers.worker() != cost::open_ended; workers.next()) {
    if (const auto pool = workers.text(1), shape = workers.text(2);
        pool != life.pool || shape != life.shape || workers.text(6) != tariff) {
      tariff = workers.text(6);
      life.pool = pool;
      life.shape = shape;
      const auto found = prices.find({std::string(entry_of(pool)), tariff.empty() ? life.shape : tariff});
      history = found == prices.end() ? &unpriced : &found->second;
    }
    of_life.read(workers, 7, life);
    const Millis ended = workers.number(3);
    life.ended = ended == 0 ? cost::open_ended : ended;
    life.minimum = workers.number(4);
    life.estimated = workers.number(5) != 0 || (ended == 0 && is_unwatched);
    life.spans.clear();
    life.runs.clear();
    spans.skip_to(workers.worker());
    runs.skip_to(workers.worker());
    for (; spans.worker() <= workers.worker(); spans.next())
      life.spans.push_back({spans.number(1), phase_named(spans.text(2))});
    for (; runs.worker() <= workers.worker(); runs.next()) {
      Run& run = life.runs.emplace_back();
      run.began = runs.number(1);
      if (const Millis run_ended = runs.number(2); run_ended != 0) run.ended = run_ended;
      run.share = runs.number(3);
      run.estimated = runs.number(4) != 0;
      of_run.read(runs, 5, run);
    }
    sums.add(life, *history);
  }
  return sums;
}

}  // namespace

Prices read_prices(SQLite::Database& database) {
  std::map<Prices::key_type, PricePoints> points;
  SQLite::Statement query(database, "SELECT pool, shape, at, price FROM prices");
  while (query.executeStep()) {
    points[{query.getColumn(0).getString(), query.getColumn(1).getString()}][query.getColumn(2).getInt64()] =
        query.getColumn(3).getInt64();
  }
  Prices prices;
  for (const auto& [key, each] : points) prices[key].merge(each);
  return prices;
}

std::optional<double> read_saved_energy(const std::filesystem::path& file, const cost::Query& query) {
  const auto database = read_database(file);
  const std::string all_mark = cost::draw_of_all("");
  SQLite::Statement any(*database, "SELECT 1 FROM prices WHERE shape GLOB ?1 || '*' LIMIT 1");
  any.bind(1, all_mark);
  if (!any.executeStep()) return std::nullopt;
  const Prices prices = read_prices(*database);
  const Millis until = std::min(query.until, query.now);
  Money saved = 0;
  for (const auto& [key, draw_of_all] : prices) {
    if (!key.second.starts_with(all_mark)) continue;
    const std::string shape = key.second.substr(all_mark.size());
    const cost::History& draw = prices.at({key.first, cost::draw_of_one(shape)});
    saved += draw_of_all.cost(query.since, until);
    SQLite::Statement lives(
        *database,
        "SELECT max(began, ?3), min(coalesce(ended, ?4), ?4) FROM workers WHERE pool = ?1 AND shape = ?2");
    SQLite::bind(lives, key.first, shape, query.since, until);
    while (lives.executeStep())
      saved -= draw.cost(lives.getColumn(0).getInt64(), lives.getColumn(1).getInt64());
  }
  return to_amount(saved);
}

cost::Rows read_costs(const std::filesystem::path& file, const cost::Query& query) {
  const auto database = read_database(file);
  try {
    const Prices prices = read_prices(*database);
    const std::int64_t middle =
        database->execAndGet("SELECT coalesce(max(id), 0) / 2 FROM workers").getInt64();
    auto earlier =
        std::async(std::launch::async, [&] { return tally(*read_database(file), prices, query, 0, middle); });
    cost::Tally later = tally(*database, prices, query, middle + 1, cost::open_ended);
    cost::Tally sums = earlier.get();
    sums.add(std::move(later));
    return std::move(sums).rows();
  } catch (const std::exception& error) {
    throw Failure("cannot read {}: {}", file.string(), error.what());
  }
}

}  // namespace ebb::store
