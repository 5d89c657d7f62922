#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "ebb/model/money.hpp"

namespace ebb::cost {

// A price over time.
class History {
 public:
  // Returns the points that are news. One for a known time corrects it.
  PricePoints merge(const PricePoints& points);

  [[nodiscard]] bool has_all(const PricePoints& points) const {
    return std::ranges::all_of(points, [&](const auto& point) {
      return points_.contains(point.first) && points_.at(point.first) == point.second;
    });
  }
  [[nodiscard]] std::optional<Price> at(Millis time) const;
  [[nodiscard]] std::optional<Millis> next_change(Millis time) const;
  [[nodiscard]] Money cost(Millis from, Millis to) const {
    return to > from ? integral(to) - integral(from) : 0;
  }

 private:
  struct Step {
    Millis from;
    Price price;
    Money before;  // the integral from the first step
  };

  [[nodiscard]] const Step& step_at(Millis time) const;
  [[nodiscard]] Money integral(Millis time) const;

  // A point that repeats the price before it is kept too: a later update may fall between them.
  PricePoints points_;
  std::vector<Step> steps_;
};

}  // namespace ebb::cost
