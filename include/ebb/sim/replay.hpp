#pragma once

#include <functional>

#include "ebb/engine/effects.hpp"
#include "ebb/sim/simulated_pool.hpp"

namespace ebb::sim {

struct Setup {
  Duration boot{};
  bool exclusive = false;  // a job takes whole workers, and its memory is ignored
  // These are called if they are set.
  std::function<void(std::size_t jobs_submitted)> on_progress{};
  std::function<void(WallTime, const engine::effect::Call&)> on_call{};
};

// Means over one stretch of a replay, in workers.
struct Sample {
  double workers = 0;
  double demand = 0;  // that runs or waits
};

struct Timeline {
  WallTime began{};
  Duration step = 1s;
  std::vector<Sample> samples;
};

// What a bill is for. Work is the jobs' share of their workers' cores.
struct Split {
  double work = 0;
  double unused = 0;  // cores of busy workers
  double idle = 0;
  double boot = 0;
};

struct Outcome {
  std::int64_t jobs = 0;
  double used_hours = 0;
  double wasted_hours = 0;
  double mean_wait_seconds = 0;
  double p95_wait_seconds = 0;
  double cost = 0;
  std::int64_t starts = 0;
  int peak_workers = 0;
  Skipped skipped;  // besides the trace's own
  Timeline timeline;
  Split split;
  std::vector<std::vector<double>> hours_at_count;  // by shape, and by how many of it were up
};

// Runs the engine on the jobs, against a simulated scheduler and provider. Throws Failure.
Outcome replay(const Trace& trace, const SimulatedPool& simulated, const Setup& setup);

}  // namespace ebb::sim
