// A benchmark, which runs only when it is named: unit_tests [plan_speed]
#include <random>

#include <fmt/core.h>

#include "check.hpp"
#include "ebb/plan/planner.hpp"

namespace ebb::test {
namespace {

constexpr std::int64_t gibibyte = 1024 * mebibyte;

// Half of the nodes are up and partly used. Jobs come in 200 sizes, and one in twenty needs several nodes.
Observation crowded_cluster(int jobs, int nodes) {
  std::mt19937_64 random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % static_cast<unsigned>(most)); };
  Observation seen;
  seen.kinds = {{"small", {16 * one_core, 64 * gibibyte}, true},
                {"big", {64 * one_core, 512 * gibibyte}, true}};
  for (int i = 0; i < nodes; ++i) {
    const auto kind = static_cast<std::size_t>(i % 2);
    const bool is_up = i < nodes / 2;
    Member& node = seen.members.emplace_back(Member{fmt::format("{}-{}", seen.kinds[kind].shape, i / 2), kind,
                                                    seen.kinds[kind].size, is_up ? Gate::open : Gate::parked,
                                                    is_up, is_up});
    if (is_up) node.free.add({one_core, 3 * gibibyte}, -up_to(16));
  }
  for (int i = 0; i < 200; ++i) seen.needs.push_back({{up_to(16) * one_core, up_to(64) * gibibyte}});
  for (int i = 0; i < jobs; ++i) {
    const int pieces = up_to(20) == 1 ? 1 + up_to(15) : 1;
    seen.demand.push_back(
        {fmt::format("job {}", i), 1, {{static_cast<std::size_t>(up_to(200) - 1), pieces, pieces}}});
  }
  return seen;
}

}  // namespace

TEST_CASE("the time of one plan", "[.plan_speed]") {
  const int nodes = GENERATE(1000, 10'000);
  const auto policy = parse_policy(fmt::format(
      "pools: {{work: {{probe: {{type: slurm}}, scaler: {{type: command, start: [x], stop: [x]}}, max: {0}, "
      "shapes: "
      "{{small: {{nodes: 'small-[0-{0}]', price: 1}}, big: {{nodes: 'big-[0-{0}]', price: 5}}}}}}}}",
      nodes));
  plan::Fleet fleet("head", policy.pools.at(0), 1);
  fleet.observe(crowded_cluster(10 * nodes, nodes));
  for (int repeat = 0; repeat < 9; ++repeat) {
    const Instant began = std::chrono::steady_clock::now();
    const auto plan = plan::make_plan(fleet, {}, Instant{});
    fmt::print("{} nodes: {:.6f} s\n", nodes, to_seconds(std::chrono::steady_clock::now() - began));
    CHECK(std::ssize(plan.start_order) > nodes / 4);
  }
}

}  // namespace ebb::test
