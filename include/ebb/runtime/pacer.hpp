#pragma once

#include <array>
#include <map>
#include <string>

#include "ebb/model/time.hpp"

namespace ebb::runtime {

// Keeps the reads of a scheduler to 2% of its time on average, and lets a burst through.
class Pacer {
 public:
  // Notes that the scheduler took `took` to answer a request of this kind.
  void charge(const std::string& kind, Duration took, Instant now);
  // When the reads so far are paid for.
  [[nodiscard]] Instant free_at() const { return paid_at_ - burst; }
  // The work that the scheduler has been charged with in all.
  [[nodiscard]] Duration spent() const { return spent_; }

  static constexpr int time_per_load = 50;

 private:
  static constexpr Duration burst = 20s;

  struct Samples {
    std::array<Duration, 5> latest{};
    std::size_t count = 0;
  };

  std::map<std::string, Samples> samples_;
  Instant paid_at_ = long_ago;
  Duration spent_{};
};

}  // namespace ebb::runtime
