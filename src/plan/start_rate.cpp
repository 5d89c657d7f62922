#include "start_rate.hpp"

namespace ebb::plan {

StartRate::StartRate(Pass& pass) : pass_(&pass), by_shape_(pass.policy.shapes.size()) {
  const auto is_limited = [](const policy::Shape& shape) { return shape.scale_up.per_minute.has_value(); };
  if (!is_limited(pass.policy.defaults) && std::ranges::none_of(pass.policy.shapes, is_limited)) return;
  for (const auto& start : pass.fleet.recent_starts()) {
    if (start.at + 1min <= pass.now) continue;
    next_free_ = std::min(next_free_, start.at + 1min);
    ++total_;
    const auto* shape = pass.policy.find_shape(start.shape);
    if (shape != nullptr) ++by_shape_[pass.index_of(shape)];
  }
}

bool StartRate::is_spent(std::size_t shape) const {
  return total_ >= pass_->policy.defaults.scale_up.per_minute.value_or(unbounded) ||
         by_shape_[shape] >= pass_->policy.shapes[shape].scale_up.per_minute.value_or(unbounded);
}

bool StartRate::allows(std::size_t shape) const {
  if (!pass_->reached(pass_->fleet.health(pass_->policy.shapes[shape].name).throttle.until)) return false;
  if (is_spent(shape)) pass_->reached(std::min(next_free_, pass_->now + 1min));
  return !is_spent(shape);
}

void StartRate::take(std::size_t shape) {
  ++total_;
  ++by_shape_[shape];
}

bool StartRate::admits(std::size_t shape) {
  if (allows(shape)) {
    take(shape);
    return true;
  }
  if (is_spent(shape) && !std::exchange(noticed_, true))
    pass_->plan.notices.push_back({"per_minute", "further starts wait for scale_up.per_minute"});
  return false;
}

}  // namespace ebb::plan
