#include "ebb/store/store.hpp"

#include <algorithm>
#include <array>

#include <SQLiteCpp/SQLiteCpp.h>

#include "ebb/model/failure.hpp"
#include "ebb/store/history.hpp"

namespace ebb::store {
namespace {

constexpr std::array<std::string_view, 4> launch_names{"unanswered", "unknown", "accepted", "failed"};

std::string name_of(Launch launch) { return std::string(launch_names.at(static_cast<std::size_t>(launch))); }

template <class Enum>
Enum named(const std::string& name, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name_of(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  throw Failure("the database holds the unknown word '{}'", name);
}

}  // namespace

Store::Store(std::unique_ptr<SQLite::Database> database) : database_(std::move(database)) {
  last_alive_ = to_integer(setting("alive").value_or("")).value_or(0);
}
Store::~Store() = default;

template <class... Values>
SQLite::Statement& Store::prepare(const char* sql, const Values&... values) {
  auto& statement = statements_[sql];
  if (!statement) statement = std::make_unique<SQLite::Statement>(*database_, sql);
  statement->tryReset();
  [[maybe_unused]] int index = 0;
  (statement->bind(++index, values), ...);
  return *statement;
}

template <class... Values>
void Store::execute(const char* sql, const Values&... values) {
  prepare(sql, values...).exec();
}

std::optional<std::string> Store::setting(const std::string& key) {
  const std::scoped_lock lock(database_mutex_);
  std::optional<std::string> value;
  auto& query = prepare("SELECT value FROM settings WHERE key = ?", key);
  while (query.executeStep()) value = query.getColumn(0).getString();
  return value;
}

std::vector<StoredPool> Store::pools() {
  const std::scoped_lock lock(database_mutex_);
  std::vector<StoredPool> pools;
  auto& query = prepare("SELECT name, definition, file FROM pools");
  while (query.executeStep()) {
    const auto text = [&](int column) { return query.getColumn(column).getString(); };
    pools.push_back({text(0), text(1), text(2)});
  }
  return pools;
}

Names Store::pools_below(const std::string& entry) {
  const std::scoped_lock lock(database_mutex_);
  Names names;
  auto& query = prepare("SELECT pool FROM holds WHERE pool > ?1 || '/' AND pool < ?1 || '0'", entry);
  while (query.executeStep()) names.push_back(query.getColumn(0).getString());
  return names;
}

std::optional<std::string> Store::hold(const std::string& pool) {
  const std::scoped_lock lock(database_mutex_);
  std::optional<std::string> hold;
  auto& query = prepare("SELECT hold FROM holds WHERE pool = ?", pool);
  while (query.executeStep()) hold = query.getColumn(0).getString();
  return hold;
}

std::optional<StoredPool> Store::pool_with_scaler(const std::string& entry, const std::string& identity) {
  const std::scoped_lock lock(database_mutex_);
  std::optional<StoredPool> pool;
  auto& query =
      prepare("SELECT definition, file FROM scalers WHERE pool = ? AND identity = ?", entry, identity);
  while (query.executeStep()) pool = {entry, query.getColumn(0).getString(), query.getColumn(1).getString()};
  return pool;
}

std::map<std::string, std::string> Store::forecasts(const std::string& pool) {
  const std::scoped_lock lock(database_mutex_);
  std::map<std::string, std::string> texts;
  auto& query = prepare(
      "SELECT key, value FROM settings WHERE key > 'shape ' || ?1 || ' ' AND key < 'shape ' || ?1 || '!'",
      pool);
  while (query.executeStep()) {
    const std::string key = query.getColumn(0).getString();
    const std::string shape(words(key).at(2));
    if (key == shape_setting(pool, shape, "forecast")) texts[shape] = query.getColumn(1).getString();
  }
  return texts;
}

Prices Store::prices() {
  const std::scoped_lock lock(database_mutex_);
  return read_prices(*database_);
}

std::int64_t Store::count_live_workers(const std::string& entry) {
  const std::scoped_lock lock(database_mutex_);
  std::int64_t count = 0;
  auto& query = prepare(
      "SELECT count(*) FROM live_workers WHERE pool = ?1 OR (pool > ?1 || '/' AND pool < ?1 || '0')", entry);
  while (query.executeStep()) count = query.getColumn(0).getInt64();
  return count;
}

UsageTimers Store::timers(const std::string& pool) {
  const std::scoped_lock lock(database_mutex_);
  UsageTimers timers;
  auto& query = prepare(
      "SELECT use, signature, unchanged_for, silent_for, cleaned_up FROM timers WHERE pool = ?", pool);
  while (query.executeStep()) {
    timers = {named(query.getColumn(0).getString(), Use::empty), query.getColumn(1).getString(),
              query.getColumn(2).getInt64() * 1ms, query.getColumn(3).getInt64() * 1ms,
              static_cast<Removal>(query.getColumn(4).getInt())};
  }
  return timers;
}

std::vector<StoredWorker> Store::live_workers(const std::string& pool, Moment now) {
  const std::scoped_lock lock(database_mutex_);
  std::vector<StoredWorker> workers;
  auto& query = prepare(
      "SELECT live.*, shape, namespace, tariff, coalesce((SELECT min(began) FROM spans WHERE worker = id AND "
      "phase "
      "!= "
      "'queued'), began) AS began "
      "FROM live_workers live JOIN workers ON id = worker WHERE live.pool = ? "
      "ORDER BY id",
      pool);
  while (query.executeStep()) {
    const auto text = [&](const char* column) { return query.getColumn(column).getString(); };
    const WallTime began{std::chrono::milliseconds(query.getColumn("began").getInt64())};
    workers.push_back({{.name = text("name"),
                        .shape = text("shape"),
                        .version = text("version"),
                        .scaler = text("scaler"),
                        .source = text("source"),
                        .address = text("address"),
                        .state = named(text("state"), WorkerState::gone),
                        .launch = named(text("launch"), Launch::failed),
                        .started_by_us = query.getColumn("started_by_us").getInt() != 0,
                        .listed = query.getColumn("listed").getInt() != 0,
                        .must_leave = text("must_leave"),
                        .requested_at = std::min(now.instant_of(began), now.instant),
                        .space = text("namespace"),
                        .tariff = text("tariff")},
                       named(text("phase"), Phase::idle)});
  }
  return workers;
}

void Store::enqueue(std::function<void()> write) {
  const std::scoped_lock lock(queue_mutex_);
  queue_.push_back(std::move(write));
}

void Store::set_setting(std::string key, std::string value) {
  enqueue([this, key = std::move(key), value = std::move(value)] {
    execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value);
  });
}

void Store::save_pool(StoredPool pool, Names scaler_identities) {
  enqueue([this, pool = std::move(pool), identities = std::move(scaler_identities)] {
    execute(
        "DELETE FROM scalers WHERE pool = ?1 AND identity NOT IN (SELECT scaler FROM live_workers WHERE pool "
        "= ?1)",
        pool.name);
    for (const auto& identity : identities)
      execute("INSERT OR REPLACE INTO scalers VALUES (?, ?, ?, ?)", pool.name, identity, pool.definition,
              pool.file);
    execute("INSERT OR REPLACE INTO pools VALUES (?, ?, ?)", pool.name, pool.definition, pool.file);
  });
}

void Store::set_hold(std::string pool, std::string hold) {
  enqueue([this, pool = std::move(pool), hold = std::move(hold)] {
    execute("INSERT OR REPLACE INTO holds VALUES (?, ?)", pool, hold);
  });
}

void Store::note_alive(Moment now) {
  follow_clock(now);
  if (problem().empty()) set_setting("alive", std::to_string(cost::to_millis(now.wall)));
}

void Store::follow_clock_since(const std::string& boot, Moment now) {
  boot_ = boot;
  const std::string stored = setting("clock").value_or("");
  const auto parts = words(stored);
  if (parts.size() == 2 && parts[0] == boot) clock_offset_ = to_integer(parts[1]);
  follow_clock(now);
}

void Store::follow_clock(Moment now) {
  constexpr Millis smallest_step = 1000;
  const Millis offset = cost::to_millis(now.wall_of(Instant{}));
  if (clock_offset_ && std::abs(offset - *clock_offset_) < smallest_step) return;
  const Millis step = offset - std::exchange(clock_offset_, offset).value_or(offset);
  last_alive_ += step;
  set_setting("clock", fmt::format("{} {}", boot_, offset));
  if (step == 0) return;
  enqueue([this, step] {
    execute("UPDATE settings SET value = value + ? WHERE key = 'alive'", step);
    execute("UPDATE workers SET began = began + ? WHERE id IN (SELECT worker FROM live_workers)", step);
    // By way of negative times, so that no two spans share a key in between.
    execute(
        "UPDATE spans SET began = -(began + ?1), ended = ended + ?1 WHERE worker IN (SELECT worker FROM "
        "live_workers)",
        step);
    execute(
        "UPDATE spans SET began = -began WHERE began < 0 AND worker IN (SELECT worker FROM live_workers)");
  });
}

void Store::add_prices(std::string entry, std::string shape, PricePoints points) {
  enqueue([this, entry = std::move(entry), shape = std::move(shape), points = std::move(points)] {
    for (const auto& [at, price] : points)
      execute("INSERT OR REPLACE INTO prices VALUES (?, ?, ?, ?)", entry, shape, at, price);
  });
}

std::vector<std::pair<std::string, Run>> Store::open_runs(const std::string& pool) {
  const std::scoped_lock lock(database_mutex_);
  std::vector<std::pair<std::string, Run>> runs;
  auto& query = prepare(
      "SELECT name, job, user, account, began, share, submitted FROM live_workers JOIN runs USING (worker) "
      "WHERE pool = "
      "? AND ended IS NULL",
      pool);
  while (query.executeStep()) {
    const auto text = [&](int column) { return query.getColumn(column).getString(); };
    runs.emplace_back(text(0), Run{text(1),
                                   text(2),
                                   text(3),
                                   query.getColumn(4).getInt64(),
                                   {},
                                   query.getColumn(5).getInt64(),
                                   false,
                                   query.getColumn(6).getInt64()});
  }
  return runs;
}

// Slurm rounds times down to seconds. A job that began before its node was adopted belongs to the node's
// first life after that.
void Store::record_run(std::string pool, std::string worker, Run run) {
  enqueue([this, pool = std::move(pool), worker = std::move(worker), run = std::move(run)] {
    execute(R"(
      INSERT OR REPLACE INTO runs
      SELECT id, ?3, ?4, nullif(?5, 0), ?6, ?7, ?8, ?9, nullif(?10, 0) FROM workers
      WHERE pool = ?1 AND name = ?2 AND (ended IS NULL OR ended > ?3) AND (?5 = 0 OR began < ?5 + 1000)
        AND began >= coalesce((SELECT max(began) FROM workers WHERE pool = ?1 AND name = ?2 AND began < ?3 + 1000), 0)
      ORDER BY began LIMIT 1)",
            pool, worker, run.began, run.job, run.ended.value_or(0), run.user, run.account, run.share,
            int{run.estimated}, run.submitted);
  });
}

void Store::save_timers(std::string pool, UsageTimers timers) {
  const std::scoped_lock lock(queue_mutex_);
  unsaved_timers_[std::move(pool)] = std::move(timers);
}

void Store::remove_pool(std::string name) {
  {
    const std::scoped_lock lock(queue_mutex_);
    unsaved_timers_.erase(name);
  }
  enqueue([this, name = std::move(name)] {
    execute("DELETE FROM pools WHERE name = ?", name);
    execute("DELETE FROM scalers WHERE pool = ?", name);
    execute("DELETE FROM holds WHERE pool = ?", name);
    execute("DELETE FROM timers WHERE pool = ?", name);
    execute("DELETE FROM settings WHERE key > 'shape ' || ?1 || ' ' AND key < 'shape ' || ?1 || '!'", name);
  });
}

void Store::record(const std::string& pool, std::vector<WorkerChange> changes, Moment now) {
  note_alive(now);
  enqueue([this, pool, changes = std::move(changes), now] {
    for (const auto& change : changes) write(pool, change, now);
  });
}

void Store::write(const std::string& pool, const WorkerChange& change, Moment now) {
  const WorkerRecord& worker = change.worker;
  const std::string phase(name_of(change.phase));
  std::int64_t at = cost::to_millis(now.wall_of(change.at));
  std::optional<std::int64_t> id;
  std::string old_phase;
  auto& known =
      prepare("SELECT worker, phase FROM live_workers WHERE pool = ? AND name = ?", pool, worker.name);
  while (known.executeStep()) {
    id = known.getColumn(0).getInt64();
    old_phase = known.getColumn(1).getString();
  }
  if (worker.state == WorkerState::gone) {
    if (id && change.at <= worker.requested_at)
      execute("DELETE FROM workers WHERE id = ?", *id);  // it never began
    else if (id)
      end_life(*id, at, change.estimated);
    return;
  }
  if (!id) {
    execute("INSERT INTO workers (pool, shape, name, began, estimated, minimum) VALUES (?, ?, ?, ?, ?, ?)",
            pool, worker.shape, worker.name, at, int{change.estimated}, worker.minimum / 1ms);
    id = database_->getLastInsertRowid();
    if (!worker.user.empty()) execute("UPDATE workers SET user = ?2 WHERE id = ?1", *id, worker.user);
  }
  if (!worker.space.empty())
    execute("UPDATE workers SET namespace = ?2 WHERE id = ?1 AND namespace != ?2", *id, worker.space);
  if (!worker.tariff.empty())
    execute("UPDATE workers SET tariff = ?2 WHERE id = ?1 AND tariff IS NOT ?2", *id, worker.tariff);
  if (phase != old_phase) {
    // Spans follow each other without a gap, even if the wall clock has stepped back.
    auto& latest = prepare("SELECT began FROM spans WHERE worker = ? ORDER BY began DESC LIMIT 1", *id);
    while (latest.executeStep()) at = std::max(at, latest.getColumn(0).getInt64());
    execute(
        "UPDATE spans SET ended = ?2 WHERE worker = ?1 AND began = (SELECT max(began) FROM spans WHERE "
        "worker = ?1)",
        *id, at);
    execute("INSERT OR REPLACE INTO spans (worker, began, phase) VALUES (?, ?, ?)", *id, at, phase);
  }
  execute("INSERT OR REPLACE INTO live_workers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", pool,
          worker.name, *id, std::string(name_of(worker.state)), name_of(worker.launch), phase, worker.version,
          worker.scaler, worker.source, worker.address, int{worker.started_by_us}, int{worker.listed},
          worker.must_leave);
}

// A lost worker ended before that was known, so later spans are cut back.
void Store::end_life(std::int64_t worker, std::int64_t at, bool estimated) {
  execute("UPDATE workers SET ended = max(began, ?2), estimated = max(estimated, ?3) WHERE id = ?1", worker,
          at, int{estimated});
  execute("DELETE FROM spans WHERE worker = ? AND began >= ?", worker, at);
  execute(
      "UPDATE spans SET ended = ?2 WHERE worker = ?1 AND began = (SELECT max(began) FROM spans WHERE worker "
      "= ?1)",
      worker, at);
  execute("DELETE FROM live_workers WHERE worker = ?", worker);
}

bool Store::flush() {
  const std::scoped_lock database_lock(database_mutex_);
  if (!database_) return false;
  std::unique_lock queue_lock(queue_mutex_);
  for (auto& write : std::exchange(queue_, {})) uncommitted_.push_back(std::move(write));
  auto timers = std::exchange(unsaved_timers_, {});
  queue_lock.unlock();
  if (uncommitted_.empty() && timers.empty()) return true;
  std::string problem;
  try {
    SQLite::Transaction transaction(*database_);
    for (const auto& write : uncommitted_) write();
    for (const auto& [pool, its] : timers) {
      execute("INSERT OR REPLACE INTO timers VALUES (?, ?, ?, ?, ?, ?)", pool, std::string(name_of(its.use)),
              its.signature, its.unchanged_for / 1ms, its.silent_for / 1ms, static_cast<int>(its.removal));
    }
    transaction.commit();
    uncommitted_.clear();
    timers.clear();
  } catch (const SQLite::Exception& error) {
    problem = error.what();
  }
  queue_lock.lock();
  unsaved_timers_.merge(timers);
  problem_ = std::move(problem);
  return problem_.empty();
}

void Store::close() {
  flush();
  const std::scoped_lock lock(database_mutex_);
  statements_.clear();
  database_.reset();
}

std::string Store::problem() const {
  const std::scoped_lock lock(queue_mutex_);
  return problem_;
}

bool Store::has_writes() const {
  const std::scoped_lock lock(queue_mutex_);
  return !queue_.empty() || !unsaved_timers_.empty() || !problem_.empty();
}

}  // namespace ebb::store
