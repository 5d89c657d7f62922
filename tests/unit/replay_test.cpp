#include "ebb/sim/replay.hpp"

#include <random>

#include "check.hpp"
#include "ebb/sim/sweep.hpp"

namespace ebb::test {
namespace {

const std::string ten_minutes = "scale_down: {grace: 10m}, shapes: {node: {cores: 2, memory: 4Gi, price: 2}}";
const std::string learnt_grace =
    "max: 1000, scale_down: {grace: auto, wait_weight: 100}, shapes: {node: {cores: 2}}";

sim::SimulatedPool site_of(const std::string& pool) {
  const auto policy = parse_policy(
      "pools: {work: {probe: {type: dask, url: 'http://x'}, "
      "scaler: {type: command, start: [x], stop: [x], list: [x]}, " +
      pool + "}}");
  return sim::make_simulated_pool(policy, *policy.pools.at(0));
}

sim::Job job(Duration submitted, Duration length, int processors, std::int64_t gibibytes = 0) {
  return {submitted / 1ms, length / 1ms, gibibytes * 1024 * mebibyte, processors};
}

sim::Outcome run(const std::vector<sim::Job>& jobs, const std::string& pool, bool exclusive = true) {
  return sim::replay({jobs, {}}, site_of(pool), {3min, exclusive});
}

// Users who each submit one size for a while, soon after their last job has ended.
std::vector<sim::Job> sessions(std::uint64_t seed, std::size_t count) {
  std::mt19937_64 random(seed);
  std::vector<sim::Job> jobs;
  for (Duration began = 0s; jobs.size() < count; began += random() % 20'000 * 1s) {
    const int processors = 1 << (random() % 7);
    Duration time = began;
    for (auto left = 1 + random() % 12; left > 0; --left) {
      const Duration length = 10s + random() % 900 * 1s;
      jobs.push_back(job(time, length, processors));
      time += length + 3min + random() % 200 * 1s;
    }
  }
  std::ranges::stable_sort(jobs, {}, &sim::Job::submitted);
  return jobs;
}

}  // namespace

TEST_CASE("a replay counts boots and graces as waste, and reuses the last used workers") {
  const auto outcome = run({job(0s, 1h, 3), job(68min, 1h, 1)}, "max: 9, " + ten_minutes);
  CHECK(std::tuple(outcome.jobs, outcome.starts, outcome.peak_workers) == std::tuple(2, 2, 2));
  CHECK(outcome.used_hours == Approx(3));
  CHECK(outcome.wasted_hours * 60 == Approx(2 * 3 + 2 * 10 + 5));
  CHECK(outcome.cost == Approx(2 * (3 + 31 / 60.0)));
  CHECK(std::pair(outcome.mean_wait_seconds, outcome.p95_wait_seconds) == std::pair(90.0, 180.0));
}

TEST_CASE("jobs share a worker by cores and memory, unless they are exclusive") {
  const std::vector small(4, job(0s, 1h, 1, 1));
  CHECK(run(small, "max: 9, " + ten_minutes, false).starts == 2);
  CHECK(run(small, "max: 9, " + ten_minutes, true).starts == 4);
  CHECK(run(std::vector(4, job(0s, 1h, 1, 3)), "max: 9, " + ten_minutes, false).starts == 4);
  CHECK(run({job(0s, 1h, 1, 30)}, "max: 9, " + ten_minutes, true).jobs == 1);
}

TEST_CASE("a replay keeps to max, budgets, min_billed and the schedule") {
  const std::vector jobs{job(0s, 1h, 4), job(0s, 1h, 4), job(0s, 1h, 6)};
  const auto capped = run(jobs, "max: 2, " + ten_minutes);
  CHECK(capped.peak_workers == 2);
  CHECK(capped.p95_wait_seconds == 3780);
  CHECK(capped.skipped == sim::Skipped{{"are too large for the pool", 1}});
  CHECK(run(jobs, "max: 9, budget: {per_hour: 4}, " + ten_minutes).skipped ==
        sim::Skipped{{"never got workers within the pool's limits", 1}});
  CHECK(run({job(0s, 1h, 1), job(2h, 1h, 1)}, "max: 1, budget: {per_day: 1}, " + ten_minutes)
            .p95_wait_seconds == 22 * 3600 + 180);
  CHECK(run({job(0s, 1h, 1)}, "max: 0, schedule: [{from: '08:00', to: '18:00', max: 1}], " + ten_minutes)
            .p95_wait_seconds == 8 * 3600 + 180);
  CHECK(run({job(0s, 1min, 1)}, "max: 1, shapes: {node: {cores: 1, price: 1, min_billed: 1h}}").cost ==
        Approx(1));
}

TEST_CASE("decisions up to a moment do not depend on the trace after it") {
  const auto seed = static_cast<std::uint64_t>(GENERATE(range(0, 6)));
  const auto jobs = sessions(seed, 600);
  const Millis moment = jobs[200 + 50 * seed].submitted + static_cast<Millis>(seed) * 40'000;
  const auto decisions = [&](const std::vector<sim::Job>& trace) {
    std::pair<Names, Names> before_and_after;
    sim::Setup setup{3min, true};
    setup.on_call = [&](WallTime at, const engine::effect::Call& call) {
      const Millis time = at.time_since_epoch() / 1ms;
      (time <= moment ? before_and_after.first : before_and_after.second)
          .push_back(fmt::format("{} {} {}", time, std::to_underlying(call.verb), join(call.workers, " ")));
    };
    sim::replay({trace, {}}, site_of(learnt_grace), setup);
    return before_and_after;
  };
  // The future also holds the ends of the jobs that are under way.
  std::vector<sim::Job> other;
  for (auto each : jobs) {
    if (each.submitted + each.length > moment) each.length += 777'000;
    if (each.submitted > moment) each = {each.submitted + 12'345, each.length, 0, 65 - each.processors};
    other.push_back(each);
  }
  const auto [before, after] = decisions(jobs);
  const auto [other_before, other_after] = decisions(other);
  CHECK(before.size() > 200);
  CHECK(before == other_before);
  CHECK(after != other_after);
}

TEST_CASE("in a stream of small jobs, auto is ready for all those that come within one boot") {
  std::mt19937_64 random(1);
  std::vector<sim::Job> jobs;
  for (Duration time = 0s; time < 12h; time += random() % 40 * 1s)
    jobs.push_back(job(time, 1min + random() % 1200 * 1s, 1));
  CHECK(run(jobs, learnt_grace).mean_wait_seconds <
        run(jobs, "max: 1000, " + ten_minutes).mean_wait_seconds / 2);
}

TEST_CASE("a sweep finds an auto that wastes less than the default grace with no longer a wait") {
  const auto sweep = sim::sweep({sessions(9, 1000), {}}, site_of("max: 1000, shapes: {node: {cores: 2}}"),
                                {3min, true}, [](auto, auto) {});
  const auto& today = sweep.trials.back().outcome;
  const auto& best = sweep.trials[sweep.best];
  CHECK(best.learns());
  CHECK(best.outcome.mean_wait_seconds <= today.mean_wait_seconds);
  CHECK(best.outcome.wasted_hours < today.wasted_hours);
}

TEST_CASE("the bill is split into work, unused cores, idle nodes and boots") {
  const auto outcome = run({job(0s, 1h, 1)}, "max: 9, " + ten_minutes, false);
  CHECK(outcome.split.work == Approx(1));
  CHECK(outcome.split.unused == Approx(1));
  CHECK(outcome.split.idle == Approx(2 * 10 / 60.0));
  CHECK(outcome.split.boot == Approx(2 * 3 / 60.0));
}

TEST_CASE("a job is replayed on the type of GPU that it had") {
  const auto trace = sim::parse_trace(
      "Submit|ElapsedRaw|AllocTRES\n1800000000|3600|cpu=1,gres/gpu=1,gres/gpu:a100=1,node=1\n", "t", {});
  const auto site = site_of(
      "max: 9, scale_down: {grace: 0s}, shapes: {t4: {cores: 2, gpus: 1, price: 1}, "
      "a100: {cores: 2, gpus: 1, price: 10}}");
  CHECK(sim::replay(trace, site, {3min, false}).cost == Approx(10.5));
}

}  // namespace ebb::test
