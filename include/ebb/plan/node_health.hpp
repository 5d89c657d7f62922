#pragma once

#include <cstdint>
#include <string>

#include "ebb/plan/backoff.hpp"

namespace ebb::plan {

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

}  // namespace ebb::plan
