#include <malloc.h>

#include "check.hpp"
#include "engine/worker.hpp"
#include "world.hpp"

namespace ebb::test {
namespace {

// A stop cannot be written without a permit, and no permit can be made outside stop_permit.cpp.
static_assert(!std::is_default_constructible_v<engine::move::Stop>);
static_assert(!std::is_default_constructible_v<engine::IdleProof> && !std::is_aggregate_v<engine::IdleProof>);
static_assert(!std::is_constructible_v<engine::Waiver, plan::Cause> && !std::is_aggregate_v<engine::Waiver>);

}  // namespace

TEST_CASE("no worker is gone without a stop") {
  CHECK_HAS(error_of([] { engine::next_state(engine::Ready{}, engine::move::End{}); }), "no such move");
  CHECK_HAS(error_of([] { engine::next_state(engine::Stopping{}, engine::move::Keep{}); }), "no such move");
  CHECK(std::holds_alternative<engine::Gone>(engine::next_state(engine::Stopping{}, engine::move::End{})));
}

TEST_CASE("thousands of clusters come and go, and leave nothing in the engine") {
  World world({{"work", "work", Layout::discovered,
                "max: 9, min: 1, budget: {per_day: 999}, shapes: {a: {cores: 1, price: 1}}"}},
              1);
  world.keeps_journal = false;
  world.boot = 1s;
  for (int i = 0; i < 2000; ++i) {
    const std::string name = fmt::format("work/team-{}/cluster", i);
    world.add_cluster(name);
    world.run(4s);
    world.delete_cluster(name);
    world.run(50s);
    world.clusters.erase(name);
  }
  CHECK(world.starts.size() == 2000);
  CHECK(world.daemons.front().engine->pools_of("work").empty());
  const std::size_t with_engine = ::mallinfo2().uordblks;
  world.daemons.front().engine.reset();
  CHECK(with_engine - ::mallinfo2().uordblks < 50'000);
}

}  // namespace ebb::test
