#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "ebb/model/payer.hpp"
#include "ebb/model/time.hpp"

namespace ebb::plan {

inline constexpr double endless = std::numeric_limits<double>::infinity();

// One limit that several pools may share, as one of them finds it.
struct Quota {
  enum class Scope : std::uint8_t { entry, overall };
  enum class Measure : std::uint8_t { workers, per_hour, per_day, per_month };

  Scope scope = Scope::entry;
  Measure measure = Measure::workers;
  double amount = 0;
  double used = 0;
  bool is_known = true;   // not until all who share it have found out what they use
  double excess = 0;      // the part of `room` that this pool must give up
  Instant until = never;  // when it runs low, runs out or is renewed
  Instant renews_at = never;
  std::optional<Payer> payer{};  // where it covers only their work
  double fair_room =
      endless;  // what is left of this pool's share while others wait; below zero if it has more

  static constexpr double warning_share = 0.8;

  [[nodiscard]] bool counts_workers() const { return measure == Measure::workers; }
  // What is spent in a period stays spent, whatever stops.
  [[nodiscard]] bool adds_up() const { return measure >= Measure::per_day; }
  // In workers, or else in money for an hour.
  [[nodiscard]] double room() const {
    if (!adds_up()) return std::min(amount - used, fair_room);
    return used < amount ? endless : -endless;
  }
  [[nodiscard]] bool is_spent() const { return used >= amount; }
};
using Quotas = std::vector<Quota>;

}  // namespace ebb::plan
