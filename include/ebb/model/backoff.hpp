#pragma once

#include <algorithm>

#include "ebb/model/time.hpp"

namespace ebb {

// A pause that doubles with each failure in a row.
struct Backoff {
  int failures = 0;
  Instant failed_at = long_ago;
  Instant until = long_ago;

  Duration fail(Instant now, Duration first, Duration longest) {
    Duration pause = first;
    for (int i = 0; i < failures && pause < longest; ++i) pause = std::min(pause * 2, longest);
    ++failures;
    failed_at = now;
    until = now + pause;
    return pause;
  }

  [[nodiscard]] bool holds(Instant now) const { return now < until; }
};

}  // namespace ebb
