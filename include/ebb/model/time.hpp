#pragma once

#include <chrono>

namespace ebb {

using namespace std::chrono_literals;

// Every timer runs on the monotonic clock. Wall time is only for the ledger and for schedules.
using Instant = std::chrono::steady_clock::time_point;
using Duration = Instant::duration;
using WallTime = std::chrono::system_clock::time_point;

inline constexpr Instant never = Instant::max();
inline constexpr Instant long_ago = Instant{-24h * 365 * 100};
inline constexpr Duration forever = Duration::max();

// A sum that stays `never`.
inline Instant after(Instant time, Duration wait) {
  return time == never || wait == forever ? never : time + wait;
}

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

// One reading of both clocks, to convert between them.
struct Moment {
  Instant instant;
  WallTime wall;

  [[nodiscard]] WallTime wall_of(Instant other) const { return wall + (other - instant); }
  [[nodiscard]] Instant instant_of(WallTime other) const { return instant + (other - wall); }
};

}  // namespace ebb
