#include "check.hpp"
#include "world.hpp"

namespace ebb::test {
namespace {

std::string learning(double wait_weight, const std::string& more = "max: 10") {
  return fmt::format(
      "{}, scale_down: {{grace: auto, wait_weight: {}}}, shapes: {{small: {{cores: 1, price: 1}}}}", more,
      wait_weight);
}

// A job of two workers for 20 s, so many times and so often.
void repeat(World& world, int times, Duration every) {
  world.read_every = 1min;
  for (int i = 0; i < times; ++i) {
    world.submit(world.cluster(), {.pieces = 2}, 20s);
    world.run(every);
  }
}

}  // namespace

TEST_CASE("on its first day, auto keeps a worker for a few boots, and longer at a higher weight") {
  const auto [weight, least, most] =
      GENERATE(table<double, Duration, Duration>({{0.1, 0s, 1s}, {50, 2min, 20min}, {500, 30min, 3h}}));
  World world(learning(weight));
  world.boot = 1min;
  world.read_every = 1min;
  world.submit(1, 1min);
  world.run(2min + least);
  CHECK(world.machines.size() == 1);
  world.run(most - least);
  CHECK(world.machines.empty());
  CHECK(world.starts.size() == 1);
}

TEST_CASE("auto keeps workers for work that comes back soon, says why, and remembers across a restart") {
  World world(learning(20));
  repeat(world, 60, 70s);
  const bool keeps_state = GENERATE(true, false);
  world.crash(world.daemons.front(), keeps_state, 0s);
  const auto starts = world.starts.size();
  repeat(world, 2, 70s);
  CHECK((world.starts.size() == starts) == keeps_state);
  if (!keeps_state) return;
  CHECK_HAS(world.explain(), "kept, because work for up to 2 workers is expected every");
  CHECK_HAS(world.explain(), "a boot takes 10s; at wait_weight 20");
  CHECK_HAS(world.explain(), "stops in about");
  world.run(1h);
  CHECK(world.machines.empty());
}

TEST_CASE("auto learns to stop at once the workers that are never reused") {
  World world(learning(50));
  repeat(world, 60, 5h);
  repeat(world, 1, 31s);
  CHECK(world.machines.empty());
  CHECK_HAS(world.journal, "idle, and work that needs it is expected only every");
}

TEST_CASE("auto starts spares ahead of need, but only within the limits") {
  const auto [limits, budget, has_room] = GENERATE(
      table<std::string, double, bool>({{"max: 9", 9, true}, {"max: 3", 9, false}, {"max: 9", 3, false}}));
  World world(learning(500, limits));
  world.reload({{"work", "work", Layout::dask_with_plugin, learning(500, limits)}},
               fmt::format("{{per_hour: {}}}", budget));
  repeat(world, 40, 1min);
  CHECK(contains(world.journal, "starting 2 small ahead of need: work for up to 2 workers") == has_room);
}

TEST_CASE("auto keeps min, and a worker that is paid for anyway") {
  World world(
      "max: 9, min: 1, scale_down: {grace: auto, wait_weight: 0.01}, shapes: {small: {cores: 1, min_billed: "
      "10m}}");
  world.submit(2, 1s);
  world.run(9min);
  CHECK(world.machines.size() == 2);
  world.run(2min);
  CHECK(world.machines.size() == 1);
}

TEST_CASE("a forecast is stored whole, and other text gives a new one") {
  World world(learning(20));
  repeat(world, 30, 3min);
  const Moment now = world.moment();
  const std::string stored = world.daemons.front().store.pools.at("work").memory.forecasts.at("small");
  const std::string text = forecast::Forecast::load(stored, now).save(now);
  CHECK(text != forecast::Forecast().save(now));
  CHECK(forecast::Forecast::load(text, now).save(now) == text);
  CHECK(forecast::Forecast::load("2" + text, now).save(now) == forecast::Forecast().save(now));
}

TEST_CASE("wait_weight is positive, and only for auto") {
  CHECK_HAS(error_of([] { World world(learning(0)); }), "wait_weight: must be above 0");
  CHECK_HAS(error_of([] { World world("max: 1, scale_down: {wait_weight: 2}, shapes: {a: {cores: 1}}"); }),
            "only with `grace: auto`");
}

}  // namespace ebb::test
