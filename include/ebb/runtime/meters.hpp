#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "ebb/engine/effects.hpp"

namespace ebb::runtime {

// Counts what happens in the pools. A discovered cluster counts under its entry, so that the number of series
// does not grow as clusters come and go.
class Meters {
 public:
  Meters();

  // Starts its series at zero, without which Prometheus would miss the first rise of each.
  void introduce(const policy::Pool& pool);
  void note(std::string_view pool, const engine::effect::Log& log);
  // `length` is the time that the engine took over the event that led to it.
  void note(std::string_view pool, engine::effect::Count what, Duration length);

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

}  // namespace ebb::runtime
