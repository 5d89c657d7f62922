#include "ebb/store/database.hpp"

#include <array>

#include <SQLiteCpp/Backup.h>
#include <SQLiteCpp/SQLiteCpp.h>
#include <sqlite3.h>

#include "ebb/model/failure.hpp"

namespace ebb::store {
namespace {

constexpr int application_id = 0x65626200;  // "ebb"

// The first step makes this format, and each later one the next. A released step never changes. Times are
// milliseconds since 1970.
constexpr int first_format = 3;
constexpr std::array migrations{R"(
  CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
  CREATE TABLE pools (name TEXT PRIMARY KEY, definition TEXT NOT NULL, file TEXT NOT NULL);
  CREATE TABLE holds (pool TEXT PRIMARY KEY, hold TEXT NOT NULL);
  CREATE TABLE timers (
    pool TEXT PRIMARY KEY,
    use TEXT NOT NULL,
    signature TEXT NOT NULL,
    unchanged_for INTEGER NOT NULL,
    silent_for INTEGER NOT NULL,
    cleaned_up INTEGER NOT NULL
  );
  CREATE TABLE workers (
    id INTEGER PRIMARY KEY,
    pool TEXT NOT NULL,
    shape TEXT NOT NULL,
    name TEXT NOT NULL,
    began INTEGER NOT NULL,
    ended INTEGER,
    estimated INTEGER NOT NULL,
    minimum INTEGER NOT NULL DEFAULT 0,
    namespace TEXT NOT NULL DEFAULT ''
  );
  CREATE INDEX workers_by_name ON workers (pool, name, began);
  CREATE TABLE spans (
    worker INTEGER NOT NULL REFERENCES workers ON DELETE CASCADE,
    began INTEGER NOT NULL,
    ended INTEGER,
    phase TEXT NOT NULL,
    PRIMARY KEY (worker, began)
  ) WITHOUT ROWID;
  CREATE TABLE live_workers (
    pool TEXT NOT NULL,
    name TEXT NOT NULL,
    worker INTEGER NOT NULL UNIQUE REFERENCES workers ON DELETE CASCADE,
    state TEXT NOT NULL,
    launch TEXT NOT NULL,
    phase TEXT NOT NULL,
    version TEXT NOT NULL,
    scaler TEXT NOT NULL,
    source TEXT NOT NULL,
    address TEXT NOT NULL,
    started_by_us INTEGER NOT NULL,
    listed INTEGER NOT NULL,
    must_leave TEXT NOT NULL,
    PRIMARY KEY (pool, name)
  ) WITHOUT ROWID;
  CREATE TABLE prices (
    pool TEXT NOT NULL,
    shape TEXT NOT NULL, -- or a tariff
    at INTEGER NOT NULL,
    price INTEGER NOT NULL, -- billionths, for an hour
    PRIMARY KEY (pool, shape, at)
  ) WITHOUT ROWID;
  CREATE TABLE runs (
    worker INTEGER NOT NULL REFERENCES workers ON DELETE CASCADE,
    began INTEGER NOT NULL,
    job TEXT NOT NULL,
    ended INTEGER,
    user TEXT NOT NULL,
    account TEXT NOT NULL,
    share INTEGER NOT NULL, -- millionths of the worker
    estimated INTEGER NOT NULL,
    PRIMARY KEY (worker, began, job)
  ) WITHOUT ROWID;
)",
                                R"(
  ALTER TABLE workers ADD COLUMN tariff TEXT;
  CREATE TABLE scalers (
    pool TEXT NOT NULL,
    identity TEXT NOT NULL,
    definition TEXT NOT NULL, -- of the pool, when it last had this scaler
    file TEXT NOT NULL,
    PRIMARY KEY (pool, identity)
  );
  INSERT INTO scalers SELECT DISTINCT pool, scaler, definition, file FROM live_workers JOIN pools ON pool = pools.name;
)",
                                R"(
ALTER TABLE workers ADD COLUMN user TEXT;
ALTER TABLE runs ADD COLUMN submitted INTEGER;
)"};

int checked_version(SQLite::Database& database) {
  const int version = database.execAndGet("PRAGMA user_version").getInt();
  const bool empty = database.execAndGet("SELECT count(*) FROM sqlite_master").getInt() == 0;
  if (!empty && database.execAndGet("PRAGMA application_id").getInt() != application_id) {
    throw Failure("it is not a database of ebb's");
  }
  if (!empty && version < first_format) throw Failure("its format, {}, is of no release of ebb", version);
  if (version > schema_version()) {
    throw Failure("a newer ebb wrote it (format {}, and this one reads up to {})", version, schema_version());
  }
  return version;
}

void migrate(SQLite::Database& database) {
  const int found = checked_version(database);
  if (found < schema_version()) {
    SQLite::Transaction transaction(database);
    for (int format = std::max(found + 1, first_format); format <= schema_version(); ++format)
      database.exec(migrations.at(static_cast<std::size_t>(format - first_format)));
    database.exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", application_id,
                              schema_version()));
    transaction.commit();
  }
  database.exec("PRAGMA foreign_keys = ON");
}

template <class Open>
std::unique_ptr<SQLite::Database> explaining(const std::filesystem::path& file, const Open& open) {
  try {
    return open();
  } catch (const std::exception& error) {
    throw Failure("cannot use {}: {}; the file is left as it is", file.string(), error.what());
  }
}

}  // namespace

int schema_version() { return first_format - 1 + static_cast<int>(migrations.size()); }

std::unique_ptr<SQLite::Database> open_database(const std::filesystem::path& file) {
  return explaining(file, [&] {
    auto database =
        std::make_unique<SQLite::Database>(file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, 200);
    checked_version(*database);
    const std::string verdict = database->execAndGet("PRAGMA quick_check(1)").getString();
    if (verdict != "ok") throw Failure("it is damaged ({})", verdict);
    // A commit then survives kill -9 without waiting for the disk, and readers never block the daemon.
    database->exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    // Someone who may only read the directory can open the database only while these files exist.
    int keep_log_files = 1;
    sqlite3_file_control(database->getHandle(), "main", SQLITE_FCNTL_PERSIST_WAL, &keep_log_files);
    database->exec("PRAGMA journal_size_limit = 0");
    migrate(*database);
    return database;
  });
}

std::unique_ptr<SQLite::Database> read_database(const std::filesystem::path& file) {
  if (std::error_code unreadable; !exists(file, unreadable)) {
    throw Failure("cannot read {}: {}", file.string(),
                  unreadable ? unreadable.message() : "ebb has not run there yet");
  }
  auto database = explaining(file, [&] {
    auto opened =
        std::make_unique<SQLite::Database>(file.string(), SQLite::OPEN_READONLY | SQLITE_OPEN_NOMUTEX, 2000);
    opened->exec("PRAGMA mmap_size = 2147483648");  // a scan then copies no pages
    return checked_version(*opened) == schema_version() ? std::move(opened) : nullptr;
  });
  return database ? std::move(database) : copy_database(file);
}

std::unique_ptr<SQLite::Database> copy_database(const std::filesystem::path& file) {
  return explaining(file, [&] {
    auto copy = std::make_unique<SQLite::Database>(":memory:", SQLite::OPEN_READWRITE);
    if (std::error_code unreadable; exists(file, unreadable)) {
      SQLite::Database original(file.string(), SQLite::OPEN_READONLY, 2000);
      SQLite::Backup(*copy, original).executeStep();
    }
    migrate(*copy);
    return copy;
  });
}

}  // namespace ebb::store
