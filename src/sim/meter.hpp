#pragma once

#include "ebb/cost/calendar.hpp"
#include "ebb/plan/budget.hpp"
#include "ebb/sim/replay.hpp"

namespace ebb::sim {

// Counts a replay's workers, their time and their cost, and holds it to its budgets.
class Meter {
 public:
  Meter(const Site& site, Moment start);

  // `waiting` is in workers.
  void run_until(Instant time, int busy, double waiting);
  void started(std::size_t shape);
  void stopped(std::size_t shape, Instant started_at);

  [[nodiscard]] int workers() const { return workers_; }
  void update(plan::Finances& finances) const;
  // When a budget runs out or is renewed.
  [[nodiscard]] Instant next_change() const;
  Outcome read() &&;

 private:
  [[nodiscard]] Millis millis(Instant time) const { return cost::to_millis(start_.wall_of(time)); }
  [[nodiscard]] double price(std::size_t shape) const;
  [[nodiscard]] double rate() const;  // an hour
  [[nodiscard]] std::vector<plan::Cap> caps() const;
  void charge(double amount);
  void sample(Instant time, Sample level);

  const Site& site_;
  Moment start_;
  Instant now_;
  cost::Calendar calendar_;
  std::vector<int> by_shape_;
  int workers_ = 0;
  plan::Spending spent_;
  Millis next_day_ = 0;
  Outcome outcome_;
};

}  // namespace ebb::sim
