#include "stages.hpp"

namespace ebb::plan {
namespace {

Obstacle closure_of(const Situation& situation, const policy::Shape& shape, Timers& timers) {
  const Obstacle its_own = situation.shapes[situation.index_of(&shape)].closed;
  if (situation.hold == Hold::draining && its_own != Obstacle::not_scalable) return Obstacle::pool_draining;
  if (its_own != Obstacle::none) return its_own;
  if (!std::ranges::all_of(situation.payer_budgets, &Quota::is_known)) return Obstacle::unready;
  if (shape.billed && situation.spent_budget(situation.policy.submitter) != nullptr)
    return Obstacle::payer_budget;
  for (const auto& quota : situation.quotas) {
    if (!quota.is_known) return Obstacle::unready;
    if (quota.counts_workers() && quota.room() <= 0) return Obstacle::shared_max;
  }
  const Instant paused_until = situation.experience.health.shape(shape.name).paused_until();
  return timers.await(paused_until) ? Obstacle::none : Obstacle::backing_off;
}

// Size breaks ties between prices, so that unpriced shapes still rank.
double tie_breaker(const policy::Shape& shape, const Resources& size) {
  const double cores = static_cast<double>(size.millicores) / one_core;
  const double gibibytes = static_cast<double>(size.memory) / (1024 * mebibyte);
  // The constant makes one full large worker a little cheaper than several small ones.
  return 1e-9 * (0.01 + cores + (gibibytes / 8) + (8 * std::max<double>(shape.gpus, size.amount("gpu"))));
}

Room room_in(const Situation& situation, const Plan& plan) {
  const int surge =
      situation.policy.surge > 0 && results_lack_a_taker(situation, plan) ? situation.policy.surge : 0;
  Room room{situation.limits.max + surge - situation.resting};
  for (const auto& shape : situation.policy.shapes)
    room.by_shape.push_back(shape.max - situation.shapes[room.by_shape.size()].resting);
  for (const auto& worker : situation.workers) {
    if (worker.state == WorkerState::gone) continue;
    --room.workers;
    if (worker.shape != &situation.policy.defaults) --room.by_shape[situation.index_of(worker.shape)];
  }
  for (const auto& quota : situation.quotas) {
    if (quota.counts_workers())
      room.workers = std::min(room.workers, static_cast<int>(quota.room()));
    else
      room.spend = std::min(room.spend, quota.room());
  }
  return room;
}

}  // namespace

Draft list_offers(const Situation& situation, Plan plan) {
  Room room = room_in(situation, plan);
  Draft draft{std::move(plan),
              {.needs = situation.observation.needs,
               .room = std::move(room),
               .pool_max = situation.limits.max,
               .now = situation.now.instant}};
  const auto& kinds = situation.observation.kinds;
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const policy::Shape* shape = situation.policy.find_shape(kinds[i].shape);
    if (shape == nullptr) continue;
    const double price = situation.shapes[situation.index_of(shape)].price;
    draft.problem.offers.push_back(
        {.kind = i,
         .shape = situation.index_of(shape),
         .rules = shape,
         .size = kinds[i].size,
         .price = price + tie_breaker(*shape, kinds[i].size),
         .spend = price,
         .grace = shape->scale_up.grace,
         .failed_at = situation.experience.health.shape(shape->name).starts.failed_at,
         .closed = kinds[i].outdated ? Obstacle::no_node : closure_of(situation, *shape, draft.plan.timers)});
  }
  return draft;
}

}  // namespace ebb::plan
