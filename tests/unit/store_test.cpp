#include "ebb/store/store.hpp"

#include <fstream>

#include "check.hpp"
#include "ebb/store/ledger.hpp"

namespace ebb::test {
namespace {

struct TemporaryDatabase {
  std::filesystem::path file =
      std::filesystem::temp_directory_path() / fmt::format("ebb-test-{}.db", ::getpid());
  ~TemporaryDatabase() { remove(file); }
};

const Moment epoch{Instant{}, WallTime{}};

}  // namespace

TEST_CASE("a worker's life is stored as spans, and a lost one is cut back") {
  const TemporaryDatabase temporary;
  WorkerRecord worker{.name = "w", .shape = "small", .address = "10.0.0.1"};
  {
    store::Store store(store::open_database(temporary.file));
    store.record("work",
                 {{worker, Phase::boot, Instant{}},
                  {worker, Phase::busy, Instant{10s}},
                  {worker, Phase::idle, Instant{30s}}},
                 epoch);
    REQUIRE(store.flush());
  }
  store::Store store(store::open_database(temporary.file));
  CHECK(store.live_workers("work", epoch).at(0).record.address == "10.0.0.1");
  worker.state = WorkerState::gone;
  store.record("work", {{worker, Phase::idle, Instant{25s}, true}}, epoch);
  REQUIRE(store.flush());
  CHECK(store.live_workers("work", epoch).empty());
  SQLite::Database database(temporary.file.string());
  CHECK(database.execAndGet("SELECT group_concat(phase || ' ' || began || '-' || ended) FROM spans")
            .getString() == "boot 0-10000,busy 10000-25000");
  CHECK(database.execAndGet("SELECT ended || ' ' || estimated FROM workers").getString() == "25000 1");
}

TEST_CASE("the cost since a time passes over old workers, and no others") {
  const TemporaryDatabase temporary;
  store::open_database(temporary.file)->exec(R"(
    INSERT INTO workers (id, pool, shape, name, began, ended, minimum, estimated) VALUES
      (1, 'p', 's', 'old', 0, 1000, 0, 0), (2, 'p', 's', 'running', 0, NULL, 0, 0), (3, 'p', 's', 'old', 0, 2000, 0, 0),
      (4, 'p', 's', 'prepaid', 1000, 2000, 6000, 0), (5, 'p', 's', 'old', 0, 5000, 0, 0), (6, 'p', 's', 'old', 0, 10, 0, 0),
      (7, 'p', 's', 'recent', 6000, 7000, 0, 0);
    INSERT INTO spans SELECT id, began, ended, 'idle' FROM workers)");
  std::map<std::string, double> seconds;
  for (const auto& row :
       store::read_costs(temporary.file, {.by = {cost::Grouping::worker}, .since = 5000, .now = 9000}))
    seconds[row.key] = row.seconds;
  CHECK(seconds == std::map<std::string, double>{{"running", 4}, {"prepaid", 2}, {"recent", 1}});
}

TEST_CASE("a database of each earlier format opens whole") {
  const int version = GENERATE(range(3, store::schema_version()));
  const TemporaryDatabase temporary;
  SQLite::Database(temporary.file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec(policy::read_file(fmt::format(EBB_SOURCE_DIR "/tests/fixtures/store/{}.sql", version)));
  auto database = store::open_database(temporary.file);
  CHECK(database->execAndGet("SELECT sum(ended - began) FROM spans").getInt() == 60000);
  store::Store store(std::move(database));
  CHECK(store.setting("owner") == "head");
  CHECK(store.hold("work") == "paused");
  CHECK(store.pools().at(0).definition == "max: 1");
  CHECK(store.live_workers("work", epoch).at(0).record.name == "live");
  CHECK(store.pool_with_scaler("work", "command").value().definition == "max: 1");
  const auto total = [&](cost::Grouping by) {
    return *store::read_costs(temporary.file, {.by = {by}, .now = 60'000}).begin();
  };
  CHECK(total(cost::Grouping::pool).seconds == 70);
  CHECK(total(cost::Grouping::account).key == "physics");
}

TEST_CASE("a newer, foreign or damaged database is refused and left as it is") {
  const TemporaryDatabase temporary;
  const auto refusal = [&] {
    const std::string before = policy::read_file(temporary.file);
    const std::string error = error_of([&] { store::open_database(temporary.file); });
    CHECK(policy::read_file(temporary.file) == before);
    return error;
  };
  store::open_database(temporary.file)->exec("PRAGMA user_version = 99");
  CHECK_HAS(refusal(), "a newer ebb wrote it");
  SQLite::Database(temporary.file.string(), SQLite::OPEN_READWRITE).exec("PRAGMA application_id = 1");
  CHECK_HAS(refusal(), "not a database of ebb's");
  std::ofstream(temporary.file) << std::string(8192, 'x');
  CHECK_HAS(refusal(), "not a database");
}

}  // namespace ebb::test
