#include "stages.hpp"

namespace ebb::plan {
namespace {

// Whether a cheaper shape could take the place of this worker, which is kept only for a count. Of the idle
// workers, those that are starting come last, and one of them may have taken the last room.
bool is_needlessly_dear(const Situation& situation, const Draft& draft, const Worker& worker,
                        const Worker& last) {
  if (worker.holds_results || worker.state != WorkerState::ready) return false;
  const auto undercuts = [&](const policy::Shape* shape) {
    const auto price = [&](const policy::Shape* its) {
      return situation.shapes[situation.index_of(its)].price;
    };
    return shape->scale_up.grace <= worker.shape->scale_up.grace && price(shape) < price(worker.shape);
  };
  const auto cheapest = cheapest_offer(draft.problem, draft.packing);
  return (cheapest && undercuts(draft.problem.offers[*cheapest].rules)) ||
         (last.is_starting() && undercuts(last.shape));
}

// Returns how many more workers are needed.
std::ptrdiff_t keep_idle_workers(const Situation& situation, Draft& draft) {
  const int floor = situation.observation.floor.workers;
  if (std::max({situation.limits.min, situation.limits.spare, floor}) <= 0) return 0;
  std::vector<Verdict*> idle = unclaimed(draft.plan);
  const auto others = situation.resting + std::ranges::count_if(draft.plan.verdicts, stays) -
                      std::ssize(idle) + std::ssize(draft.new_bins());
  const auto for_min = situation.limits.min - others;
  const auto for_floor = floor - others;
  const auto wanted = std::max({for_min, for_floor, std::ptrdiff_t{situation.limits.spare}});
  sort_best_first(idle);
  std::ptrdiff_t kept = 0;
  std::ptrdiff_t dear = 0;
  for (std::ptrdiff_t i = 0; i < std::ssize(idle) && kept < wanted + dear; ++i) {
    Verdict& verdict = *idle[static_cast<std::size_t>(i)];
    const Worker& worker = *verdict.worker;
    if (i >= wanted && !worker.is_starting()) continue;
    ++kept;
    verdict.kept = i < for_floor ? Cause::kept_for_floor : Cause::kept_for_spare;
    if (i < for_min) verdict.kept = Cause::kept_for_min;
    // It stays until the cheaper one is ready, and so outranks it.
    if (i < wanted && is_needlessly_dear(situation, draft, worker, *idle.back()->worker) &&
        draft.plan.timers.await(situation.idle_since(worker) + worker.shape->scale_down.grace))
      ++dear;
  }
  return wanted + dear - kept;
}

Reason reason_for_reserve(const Situation& situation, std::ptrdiff_t workers) {
  const Floor& floor = situation.observation.floor;
  if (situation.limits.min > workers) return {Cause::for_min, situation.limits.min};
  if (floor.workers > workers) return {.cause = Cause::for_floor, .detail = floor.purpose};
  return {situation.limits.spare > 0 ? Cause::for_spare : Cause::for_replacement, situation.limits.spare};
}

bool leaves_with_results(const Verdict& verdict) {
  return verdict.is_leaving() && verdict.worker->holds_results;
}

// Work that is about to lose its machine should find another of the same shape.
void add_successors(const Situation& situation, Draft& draft) {
  std::map<const policy::Shape*, int> needed;
  for (const auto& worker : situation.workers) {
    if (worker.is_reclaimed && worker.has_work()) ++needed[worker.shape];
  }
  if (needed.empty()) return;
  for (Verdict* verdict : unclaimed(draft.plan)) {
    if (needed[verdict->worker->shape]-- > 0) verdict->kept = Cause::kept_as_successor;
  }
  for (auto& [shape, count] : needed) {
    for (; count > 0 && open_cheapest(draft.problem, draft.packing, shape); --count)
      draft.packing.bins.back().purpose = Cause::for_succession;
  }
}

}  // namespace

bool results_lack_a_taker(const Situation& situation, const Plan& plan) {
  const auto remains = [](const Verdict& verdict) { return is_capacity(verdict) && !verdict.is_leaving(); };
  return situation.observation.drain_removes() && situation.others.empty() &&
         std::ranges::any_of(plan.verdicts, leaves_with_results) &&
         std::ranges::none_of(plan.verdicts, remains);
}

Draft add_reserve(const Situation& situation, Draft draft) {
  add_successors(situation, draft);
  auto missing = keep_idle_workers(situation, draft);
  if (missing > 0) {
    draft.reserve_reason =
        reason_for_reserve(situation, situation.worker_count() + std::ssize(draft.new_bins()));
  } else if (draft.new_bins().empty() && results_lack_a_taker(situation, draft.plan)) {
    missing = 1;
    draft.reserve_reason = {Cause::for_results};
  }
  while (missing > 0 && open_cheapest(draft.problem, draft.packing)) --missing;
  return draft;
}

Plan keep_result_taker(const Situation& situation, Plan plan) {
  if (!situation.observation.drain_removes() ||
      std::ranges::none_of(situation.workers, &Worker::holds_results))
    return plan;
  plan.results_have_taker = std::ranges::any_of(
      situation.others, [](const Member* member) { return member->joined && member->gate != Gate::fenced; });
  if (plan.results_have_taker) return plan;

  // If no worker would stay, the last one used does.
  const auto rank = [](const Verdict& verdict) {
    const Worker& worker = *verdict.worker;
    return std::tuple(stays(verdict), worker.joined(), worker.busy || verdict.is_wanted(),
                      worker.holds_results, worker.idle_since);
  };
  if (Verdict& taker = *std::ranges::max_element(plan.verdicts, {}, rank); stays(taker)) {
    plan.results_have_taker = taker.worker->joined();
    if (taker.kept == Cause::none) taker.kept = Cause::kept_for_results;
  }
  // When all must leave at once, there may be no room for a new one until some have. So the youngest takes
  // over the others' results, and goes last.
  if (plan.results_have_taker || situation.hold != Hold::none ||
      std::ranges::count_if(plan.verdicts, leaves_with_results) < 2)
    return plan;
  const auto youth = [](const Verdict& verdict) {
    return std::pair(leaves_with_results(verdict), verdict.worker->serial);
  };
  const Worker* last = plan.last_to_leave = std::ranges::max_element(plan.verdicts, {}, youth)->worker;
  plan.results_have_taker = last->state == WorkerState::ready && last->gate() != Gate::drained;
  return plan;
}

}  // namespace ebb::plan
