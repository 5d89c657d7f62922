#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "ebb/plan/fleet.hpp"

namespace ebb::pool {

// Counts what happens in the pools. A discovered cluster counts under its entry, so that the number of series
// does not grow as clusters come and go.
class Meters {
 public:
  Meters();

  // Starts its series at zero, without which Prometheus would miss the first rise of each.
  void introduce(const policy::Pool& pool);
  void note(const plan::Fleet& fleet, const Event& event);
  void note_start(std::string_view pool, const Action& start);
  void note_pass(std::string_view pool, Duration length);
  // `what` is "stop", "call", "probe" or "list".
  void note_failure(std::string_view pool, const std::string& what);

  [[nodiscard]] std::vector<prometheus::MetricFamily> collect() const { return registry_.Collect(); }

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& starts_;
  prometheus::Family<prometheus::Counter>& failed_starts_;
  prometheus::Family<prometheus::Counter>& lost_workers_;
  prometheus::Family<prometheus::Counter>& failures_;
  prometheus::Family<prometheus::Histogram>& boots_;
  prometheus::Family<prometheus::Histogram>& passes_;
};

}  // namespace ebb::pool
