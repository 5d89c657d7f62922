#include "check.hpp"
#include "world.hpp"

namespace ebb::test {
namespace {

using Outcome = StartResult::Outcome;
const std::string one_shape = "max: 10, scale_down: {grace: 30s}, shapes: {small: {cores: 1}}";
const std::string two_shapes =
    "scale_down: {grace: 1h}, shapes: {big: {cores: 16, memory: 64Gi, price: 0.5}, "
    "small: {cores: 2, memory: 4Gi, price: 0.08}}, ";

}  // namespace

TEST_CASE("work that lands as the grace ends keeps its worker, and the timer restarts") {
  World world(one_shape);
  world.submit(1, 1s);
  world.on_call = [&](Verb verb) {
    if (verb == Verb::drain && !contains(world.journal, "work has landed")) {
      world.submit(1, 5s);
      world.cluster().scheduler.advance(world.now);
    }
    return true;
  };
  world.run(70s);
  CHECK_HAS(world.journal, "work has landed");
  CHECK(world.cluster().scheduler.find(world.machines.begin()->first)->member.gate == Gate::open);
  world.run(10s);
  CHECK(world.machines.empty());
}

TEST_CASE("nothing stops while blind, and no timer runs") {
  World world(one_shape);
  world.submit(1, 1s);
  world.run(21s);
  world.blind = true;
  world.run(10min);
  world.blind = false;
  world.run(15s);
  CHECK(world.machines.size() == 1);
  world.run(10s);
  CHECK(world.machines.empty());
}

TEST_CASE("work is counted once while its workers boot and as it starts") {
  World world(one_shape, GENERATE(Layout::stock_dask, Layout::dask_with_plugin, Layout::fixed_nodes));
  world.submit(3, 1h);
  world.run(1min);
  CHECK(world.starts.size() == 3);
}

TEST_CASE("a failed stop or drain is retried until it works") {
  const Verb failing = GENERATE(Verb::stop, Verb::drain);
  World world(one_shape);
  int failures = 0;
  world.on_call = [&](Verb verb) { return verb != failing || ++failures > 5; };
  world.submit(1, 1s);
  world.run(50s);
  CHECK(world.report().living == 1);
  world.run(20s);
  CHECK(failures == 6);
  CHECK(world.report().living == 0);
}

TEST_CASE("workers that hang are stopped at boot_timeout, and the pause doubles up to 10m") {
  World world(one_shape + ", scale_up: {boot_timeout: 1m}");
  world.boot = 1000h;
  world.submit(1, 1s);
  world.run(50min);
  for (const char* pause : {"30s", "1m", "2m", "4m", "8m", "10m"})
    CHECK_HAS(world.journal, fmt::format("starting no small for {}\n", pause));
  CHECK(world.starts.size() == 8);
  CHECK(world.stops == 8);
}

TEST_CASE("work that is never placed gets no further starts") {
  World world(one_shape);
  world.submit(2, 1s, {one_core}, false);
  world.run(5min);
  CHECK(world.starts.size() == 2);
  CHECK(world.machines.empty());
  CHECK_HAS(world.explain(), "the scheduler left that idle");
}

TEST_CASE("starts that are no longer needed are cancelled after the grace") {
  World world(one_shape);
  world.submit(1, 1h);
  world.run(15s);
  world.boot = 5min;
  world.submit(7, 1h);
  world.run(5s);

  world.cluster().scheduler.cancel_waiting(1);
  world.note_use(world.cluster());
  world.run(25s);
  CHECK(world.machines.size() == 8);
  world.run(10s);
  CHECK(world.machines.size() == 2);
  CHECK(world.cluster().scheduler.use().front().busy == 1);
}

TEST_CASE("a reload applies at once, and a lower max kills nothing") {
  World world("max: 5, min: 5, scale_down: {grace: 1h}, shapes: {small: {cores: 1}}");
  world.submit(3, 1min);
  world.run(20s);
  world.reload("max: 1, scale_down: {grace: 1h}, shapes: {small: {cores: 1}}");
  world.run(3s);
  CHECK(world.machines.size() == 3);
  world.run(1min);
  CHECK(world.machines.size() == 1);
}

TEST_CASE("the cheapest mix of shapes is started, by cores and by memory") {
  World world(two_shapes + "max: 20");
  world.submit(20, 1h, {one_core, 1024 * mebibyte});
  world.run(1min);
  CHECK(std::pair(world.count("big"), world.count("small")) == std::pair(1, 2));
  world.submit(1, 1h, {one_core, 8192 * mebibyte});
  world.submit(1, 1h, {64 * one_core});
  world.run(1min);
  CHECK(std::pair(world.count("big"), world.count("small")) == std::pair(2, 2));
  CHECK_HAS(world.explain(), "no shape can run it (it needs 64 cores)");
}

TEST_CASE("idle workers make room at max for another shape") {
  World world(two_shapes + "max: 2, min: 2");
  world.run(20s);
  world.submit(1, 1h, {8 * one_core});
  world.run(20s);
  CHECK(std::pair(world.count("big"), world.count("small")) == std::pair(1, 1));
  CHECK(world.starts.size() == 3);
}

TEST_CASE("demand moves on to an untried shape, but stays with one that is only throttled") {
  World world(two_shapes + "max: 2");
  const Outcome refusal = GENERATE(Outcome::no_capacity, Outcome::throttled);
  int refusals = 0;
  world.on_start = [&](const std::string& shape) {
    return shape == "small" && ++refusals <= 2 ? refusal : Outcome::accepted;
  };
  world.submit(1, 1h);
  world.run(1min);
  CHECK(world.machines.size() == 1);
  CHECK(world.count(refusal == Outcome::throttled ? "small" : "big") == 1);
}

TEST_CASE("scale_up.grace and per_minute delay starts") {
  World world(one_shape + ", scale_up: {grace: 20s, per_minute: 2}");
  world.submit(5, 1h);
  world.run(19s);
  CHECK(world.starts.empty());
  for (const std::size_t started : {2, 4, 5}) {
    world.run(5s);
    CHECK(world.starts.size() == started);
    world.run(55s);
  }
}

TEST_CASE("a spare is kept beside the busy workers, and max_age replaces both") {
  World world(one_shape + ", spare: 1, max_age: 10m");
  world.submit(1, 15min);
  world.run(9min);
  CHECK(world.starts.size() == 2);
  world.run(8min);
  CHECK(world.starts.size() == 3);
  CHECK(world.machines.size() == 1);
}

}  // namespace ebb::test
