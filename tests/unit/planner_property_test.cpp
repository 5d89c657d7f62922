#include "property.hpp"
#include "world.hpp"

namespace ebb::test {

// World throws at a start above a limit, and at the stop of a worker that is busy, undrained or unknown.
TEST_CASE("the planner is safe under faults, and settles without flapping") {
  CHECK(holds("safety and settling", [] {
    const int max = pick(1, 8);
    const int min = pick(0, max);
    const int spare = pick(0, max);
    World world(fmt::format("max: {}, min: {}, spare: {}, scale_down: {{grace: {}s}}, scale_up: {{retry: 1s, "
                            "boot_timeout: 30s}}, "
                            "shapes: {{small: {{cores: 2, memory: 4Gi, price: 1}}, big: {{cores: 8, memory: "
                            "32Gi, price: {}, max: {}}}}}",
                            max, min, spare, pick(0, 20), pick(2, 6), pick(1, 3)),
                pick(0, 1) == 1, static_cast<std::uint64_t>(pick(0, 1'000'000)));
    world.fault_rate = pick(0, 3) / 10.0;
    for (int steps = pick(1, 15); steps > 0; --steps) {
      world.submit(pick(0, 5), pick(1, 30) * 1s, {pick(1, 9) * one_core, pick(0, 6) * mebibyte * 1024},
                   pick(0, 9) > 0);
      world.boot = pick(0, 35) * 1s;
      world.blind = pick(0, 9) == 0;
      world.keeps_results = pick(0, 2) == 0;
      if (pick(0, 9) == 0) world.crash();
      world.run(pick(1, 20) * 1s);
    }

    world.fault_rate = 0;
    world.boot = 5s;
    world.blind = world.keeps_results = false;
    std::erase_if(world.jobs, [](const World::Job& job) { return job.machine.empty(); });
    world.run(4min);
    const auto moves = std::pair(world.starts.size(), world.stops);
    world.run(1min);
    RC_LOG() << world.journal;
    RC_ASSERT(std::ssize(world.machines) == std::max(min, spare));
    RC_ASSERT(world.fleet().workers().size() == world.machines.size());
    RC_ASSERT(moves == std::pair(world.starts.size(), world.stops));
  }));
}

TEST_CASE("one plan starts all that is missing, and later ones nothing more") {
  CHECK(holds("one step", [] {
    World world(
        "max: 99, shapes: {a: {cores: 2, memory: 4Gi, price: 1}, b: {cores: 8, memory: 16Gi, price: 3.5}, "
        "c: {cores: 16, memory: 64Gi, price: 9}}");
    for (int kinds = pick(1, 6); kinds > 0; --kinds)
      world.submit(pick(1, 4), 1h, {pick(1, 9) * one_core, pick(0, 20) * mebibyte * 1024});
    world.run(500ms);
    const auto started = world.starts.size();
    world.run(5s);
    RC_LOG() << world.journal;
    RC_ASSERT(world.starts.size() == started);
  }));
}

}  // namespace ebb::test
