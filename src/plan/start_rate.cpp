#include "start_rate.hpp"

#include "stages.hpp"

namespace ebb::plan {

StartRate::StartRate(const Situation& situation, Plan& plan)
    : situation_(&situation), plan_(&plan), by_shape_(situation.shapes.size()) {
  for (const auto& [at, name] : situation.experience.recent_starts) {
    if (at + 1min <= situation.now.instant) continue;
    next_free_ = std::min(next_free_, at + 1min);
    ++total_;
    if (const auto* shape = situation.policy.find_shape(name)) ++by_shape_[situation.index_of(shape)];
  }
}

bool StartRate::is_spent(std::size_t shape) const {
  return total_ >= situation_->policy.defaults.scale_up.per_minute.value_or(unbounded) ||
         by_shape_[shape] >= situation_->policy.shapes[shape].scale_up.per_minute.value_or(unbounded);
}

bool StartRate::await(std::size_t shape) {
  Timers& timers = plan_->timers;
  if (!timers.await(
          situation_->experience.health.shape(situation_->policy.shapes[shape].name).throttle.until))
    return false;
  if (is_spent(shape)) timers.await(std::min(next_free_, timers.now + 1min));
  return !is_spent(shape);
}

void StartRate::take(std::size_t shape) {
  ++total_;
  ++by_shape_[shape];
}

bool StartRate::admits(std::size_t shape) {
  if (!await(shape)) {
    plan_->is_slowed = plan_->is_slowed || is_spent(shape);
    return false;
  }
  take(shape);
  return true;
}

Plan start_new_bins(const Situation& situation, Draft draft) {
  if (draft.new_bins().empty()) return std::move(draft.plan);
  Reason for_work{.cause = Cause::for_counted_work, .detail = situation.observation.work_noun};
  for (const auto& placement : draft.packing.placements) for_work.count += placement.on_new;
  StartRate rate(situation, draft.plan);
  draft.plan.starts.reserve(draft.new_bins().size());
  for (const auto& bin : draft.new_bins()) {
    const std::size_t shape = draft.problem.offers[bin.offer].shape;
    if (rate.admits(shape))
      draft.plan.starts.push_back({shape, {}, bin.used ? for_work : draft.reason_for(bin)});
  }
  return std::move(draft.plan);
}

}  // namespace ebb::plan
