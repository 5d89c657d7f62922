#pragma once

#include <map>
#include <optional>
#include <string>

#include "ebb/model/backoff.hpp"
#include "ebb/policy/policy.hpp"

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

// What is remembered of a node that its scheduler wants up, or whose start has failed.
struct NodeHealth {
  // While the scheduler wants it up.
  struct Wish {
    Instant since = never;
    Instant first_tried_at = never;
    Instant next_try_at = long_ago;
    int failures = 0;
    bool for_a_job = false;
    bool job_must_stay = false;  // it cannot be sent back to the queue
  };

  Wish wish;
  Backoff quarantine;
  std::string shape;
  std::string problem;
};

// What to do for a wanted node that has no sound machine.
enum class Remedy : std::uint8_t { start, requeue, give_up };

// What a pool has learnt from failures.
struct Health {
  std::map<std::string, ShapeHealth, std::less<>> shapes;
  std::map<std::string, NodeHealth, std::less<>> nodes;

  [[nodiscard]] const ShapeHealth& shape(std::string_view name) const;
  [[nodiscard]] const NodeHealth& node(std::string_view name) const;
  [[nodiscard]] Remedy remedy_for(std::string_view name, const policy::Shape& rules, Instant now) const;
};

}  // namespace ebb::plan
