#pragma once

#include <functional>
#include <map>
#include <mutex>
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
// full disk loses nothing as long as the daemon lives. Any thread may flush; only one may do the rest.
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
  // The entry as it was when it last had that scaler.
  std::optional<StoredPool> pool_with_scaler(const std::string& entry, const std::string& identity);
  // Nothing if none was ever set.
  std::optional<std::string> hold(const std::string& pool);
  // By shape.
  std::map<std::string, std::string> forecasts(const std::string& pool);
  UsageTimers timers(const std::string& pool);
  Prices prices();
  // By worker.
  std::vector<std::pair<std::string, Run>> open_runs(const std::string& pool);
  // When the previous daemon was last known to run.
  [[nodiscard]] Millis last_alive() const { return last_alive_; }
  std::vector<StoredWorker> live_workers(const std::string& pool, Moment now);
  // With those of the pools that it has discovered.
  std::int64_t count_live_workers(const std::string& entry);

  void set_setting(std::string key, std::string value);
  void save_pool(StoredPool pool, Names scaler_identities);
  void set_hold(std::string pool, std::string hold);
  void save_timers(std::string pool, UsageTimers timers);
  void add_prices(std::string entry, std::string shape, PricePoints points);
  // For the life of that worker in which the run began.
  void record_run(std::string pool, std::string worker, Run run);
  void note_alive(Moment now);
  // Lives that have not ended move with each step of the wall clock, so that they keep their lengths. Within
  // one boot of the machine, that includes the steps while no daemon ran.
  void follow_clock_since(const std::string& boot, Moment now);
  void follow_clock(Moment now);
  // Its workers' lives stay.
  void remove_pool(std::string name);
  void record(const std::string& pool, std::vector<WorkerChange> changes, Moment now);

  // Commits all that is queued, or nothing. Returns whether all is stored.
  bool flush();
  // Flushes, and leaves the database whole in its one file. Nothing is written afterwards.
  void close();
  // Why the last flush failed; empty if it did not.
  [[nodiscard]] std::string problem() const;
  [[nodiscard]] bool has_writes() const;

 private:
  template <class... Values>
  SQLite::Statement& prepare(const char* sql, const Values&... values);
  template <class... Values>
  void execute(const char* sql, const Values&... values);
  void enqueue(std::function<void()> write);
  void write(const std::string& pool, const WorkerChange& change, Moment now);
  void end_life(std::int64_t worker, std::int64_t at, bool estimated);

  std::mutex database_mutex_;
  std::unique_ptr<SQLite::Database> database_;
  std::map<const char*, std::unique_ptr<SQLite::Statement>> statements_;
  std::vector<std::function<void()>> uncommitted_;

  mutable std::mutex queue_mutex_;
  std::vector<std::function<void()>> queue_;
  std::map<std::string, UsageTimers> unsaved_timers_;  // only the latest matter
  std::string problem_;

  Millis last_alive_ = 0;
  std::string boot_;
  std::optional<Millis> clock_offset_;  // of the wall clock from the monotonic one
};

}  // namespace ebb::store
