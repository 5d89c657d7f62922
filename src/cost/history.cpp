#include "ebb/cost/history.hpp"

#include <algorithm>

namespace ebb::cost {

PricePoints History::merge(const PricePoints& points) {
  PricePoints news;
  for (const auto& [time, price] : points) {
    const auto [known, added] = points_.emplace(time, price);
    if (added || known->second != price) news[time] = known->second = price;
  }
  if (news.empty()) return news;
  std::vector<Step> steps;
  for (const auto& [time, price] : points_) {
    if (steps.empty()) {
      steps.push_back({time, price, 0});
    } else if (const Step last = steps.back(); last.price != price) {
      steps.push_back({time, price, last.before + Money{last.price} * (time - last.from)});
    }
  }
  steps_ = std::move(steps);
  return news;
}

const History::Step& History::step_at(Millis time) const {
  return *std::prev(std::ranges::upper_bound(std::next(steps_.begin()), steps_.end(), time, {}, &Step::from));
}

std::optional<Price> History::at(Millis time) const {
  return steps_.empty() ? std::nullopt : std::optional(step_at(time).price);
}

std::optional<Millis> History::next_change(Millis time) const {
  if (steps_.empty() || &step_at(time) == &steps_.back()) return std::nullopt;
  return std::next(&step_at(time))->from;
}

Money History::integral(Millis time) const {
  if (steps_.empty()) return 0;
  const Step& step = step_at(time);
  return step.before + Money{step.price} * (time - step.from);
}

}  // namespace ebb::cost
