#pragma once

#include <optional>
#include <string>

#include "ebb/model/worker.hpp"
#include "ebb/plan/backoff.hpp"

namespace ebb::plan {

// How a shape's recent starts went. Workers that were asked for together and fail together count once.
struct ShapeHealth {
  Backoff starts;
  Backoff throttle;  // short, and demand stays with the shape meanwhile
  Backoff deaths;
  std::string problem;
  int failed_nodes = 0;  // since one last joined

  // Each returns the pause that it began, if any.
  std::optional<Duration> start_failed(Instant requested_at, Instant now, Duration retry);
  std::optional<Duration> throttled(Instant requested_at, Instant now, Duration retry);
  std::optional<Duration> died(Instant requested_at, Instant now, Duration retry);
  // Returns whether this ends a run of failures.
  bool joined(Instant requested_at);

  [[nodiscard]] Instant paused_until() const { return std::max(starts.until, deaths.until); }
};

}  // namespace ebb::plan
