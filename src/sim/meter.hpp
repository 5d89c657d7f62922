#pragma once

#include "ebb/cost/calendar.hpp"
#include "ebb/sim/replay.hpp"
#include "sim/scheduler.hpp"

namespace ebb::sim {

// Counts a replay's workers, their time and their cost.
class Meter {
 public:
  Meter(const SimulatedPool& simulated, Moment start);

  // `waiting` is in workers.
  void run_until(Instant time, const std::vector<KindUse>& use, double waiting);
  void started(std::size_t shape);
  void stopped(std::size_t shape, Instant started_at);

  [[nodiscard]] int workers() const { return workers_; }
  Outcome read() &&;

 private:
  [[nodiscard]] Millis millis(Instant time) const { return cost::to_millis(start_.wall_of(time)); }
  void sample(Instant time, Sample level);

  const SimulatedPool& simulated_;
  Moment start_;
  Instant now_;
  std::vector<int> by_shape_;
  int workers_ = 0;
  Outcome outcome_;
};

}  // namespace ebb::sim
