#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ebb/model/text.hpp"
#include "ebb/model/usage.hpp"
#include "ebb/model/worker.hpp"
#include "ebb/store/ledger.hpp"

namespace SQLite {
class Statement;
}

namespace ebb::store {

struct StoredPool {
  std::string name;
  std::string definition;
  std::string file;
};

struct StoredWorker {
  WorkerRecord record;
  Phase phase = Phase::boot;
};

// The daemon's view of the database. Writes queue up until flush(), and stay queued while it fails, so that a
// full disk loses nothing as long as the daemon lives.
class Store {
 public:
  explicit Store(std::unique_ptr<SQLite::Database> database);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  std::optional<std::string> setting(const std::string& key);
  // The policy's entries.
  std::vector<StoredPool> pools();
  // The pools that an entry has discovered.
  Names pools_below(const std::string& entry);
  std::string hold(const std::string& pool);
  UsageTimers timers(const std::string& pool);
  Prices prices() { return read_prices(*database_); }
  // By worker.
  std::vector<std::pair<std::string, Run>> open_runs(const std::string& pool);
  // When the previous daemon was last known to run.
  [[nodiscard]] Millis last_alive() const { return last_alive_; }
  std::vector<StoredWorker> live_workers(const std::string& pool, Moment now);

  void set_setting(std::string key, std::string value);
  void save_pool(StoredPool pool);
  void set_hold(std::string pool, std::string hold);
  void save_timers(std::string pool, UsageTimers timers);
  void add_prices(std::string entry, std::string shape, cost::PricePoints points);
  // For the life of that worker in which the run began.
  void record_run(std::string pool, std::string worker, Run run);
  void note_alive(Millis now);
  // Its workers' lives stay.
  void remove_pool(std::string name);
  void record(const std::string& pool, std::vector<WorkerChange> changes, Moment now);

  // Commits all that is queued, or nothing. Returns whether all is stored.
  bool flush();
  // Why the last flush failed; empty if it did not.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  template <class... Values>
  SQLite::Statement& prepare(const char* sql, const Values&... values);
  template <class... Values>
  void execute(const char* sql, const Values&... values);
  void write(const std::string& pool, const WorkerChange& change, Moment now);
  void end_life(std::int64_t worker, std::int64_t at, bool estimated);

  std::unique_ptr<SQLite::Database> database_;
  std::map<const char*, std::unique_ptr<SQLite::Statement>> statements_;
  std::vector<std::function<void()>> queue_;
  std::map<std::string, UsageTimers> unsaved_timers_;
  Millis last_alive_ = 0;
  std::string problem_;
};

}  // namespace ebb::store
