// A benchmark, which runs only when it is named: unit_tests [plan_speed]
#include <fmt/core.h>

#include "check.hpp"
#include "ebb/engine/engine.hpp"

namespace ebb::test {
namespace {

constexpr std::int64_t gibibyte = 1024 * mebibyte;

// A quarter of the nodes are up and busy, Slurm has given jobs another quarter, and the other jobs wait.
Observation crowded_cluster(int nodes) {
  constexpr int longest_list = 1000;  // the probe reports no more jobs singly
  Observation seen;
  seen.kinds = {{"small", {16 * one_core, 64 * gibibyte}}, {"big", {64 * one_core, 512 * gibibyte}}};
  for (int i = 0; i < nodes; ++i) {
    const auto kind = static_cast<std::size_t>(i % 2);
    Member& node = seen.members.emplace_back(
        Member{fmt::format("{}-{}", seen.kinds[kind].shape, i / 2), kind, {}, Gate::open});
    node.joined = i < nodes / 4;
    node.busy = i < nodes / 2;
    node.awaited = node.busy && !node.joined;
    if (!node.joined) node.power = node.busy ? Power::wanted : Power::off;
    if (!node.awaited) continue;
    seen.demand.push_back({"job on " + node.name});
    seen.nodes.requests.push_back({.kinds = {true, true}, .given = {node.name}});
  }
  for (int i = 0; i < longest_list; ++i) {
    seen.demand.push_back({fmt::format("job {}", i)});
    seen.nodes.requests.push_back({1 + (i % 4), 16 * one_core, {true, true}});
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
  engine::Engine engine({engine::Mode::dry_run});
  const Moment now{};
  engine.handle({"", engine::event::Configure{"head", {}, "UTC", {{policy.pools.at(0), {}}}}}, now);
  for (const auto& effect : engine.handle({"work", engine::event::Tick{}}, now)) {
    if (const auto* read = std::get_if<engine::effect::Read>(&effect.what))
      engine.handle({"work", engine::event::Polled{read->id, crowded_cluster(nodes)}}, now);
  }
  for (int repeat = 0; repeat < 9; ++repeat) {
    const Instant began = std::chrono::steady_clock::now();
    engine.handle({"work", engine::event::SetHold{plan::Hold::none}}, now);
    fmt::print("{} nodes: {:.6f} s\n", nodes, to_seconds(std::chrono::steady_clock::now() - began));
  }
  const auto summary = engine.handle({"", engine::event::Exit{}}, now);
  CHECK_HAS(std::get<engine::effect::Log>(summary.at(0).what).line.message,
            fmt::format("up to {} workers", nodes / 4));
}

}  // namespace ebb::test
