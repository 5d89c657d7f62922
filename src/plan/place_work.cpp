#include "stages.hpp"

namespace ebb::plan {
namespace {

Bin bin_of(const Situation& situation, const Worker& worker) {
  if (worker.joined() || worker.busy)
    return {worker.name, worker.member->free, !worker.busy, worker.state == WorkerState::ready, worker.busy};
  const auto& kinds = situation.observation.kinds;
  const auto kind = std::ranges::find(kinds, worker.shape->name, &Kind::shape);
  return {worker.name, kind != kinds.end() ? kind->size : Resources{}};
}

void add_bins(const Situation& situation, Draft& draft) {
  const auto add = [&](Bin&& bin, Verdict* owner) {
    if (bin.free.millicores <= 0) return;
    draft.problem.bins.push_back(std::move(bin));
    draft.bin_owners.push_back(owner);
  };
  for (const Member* member : situation.others) {
    if (member->joined && member->gate <= Gate::open)
      add({member->name, member->free, !member->busy, true, true}, nullptr);
  }
  std::vector<Verdict*> ours;
  ours.reserve(draft.plan.verdicts.size());
  for (auto& verdict : draft.plan.verdicts) {
    if (is_capacity(verdict) && (!verdict.worker->busy || verdict.worker->member->free.millicores > 0))
      ours.push_back(&verdict);
  }
  // Work goes to busy workers, then to cheap and recently used ones, so that the others can reach their
  // grace.
  sort_by(ours, [](const Worker& worker) {
    const bool starting = worker.is_starting();
    return std::tuple(starting, !worker.busy, starting ? 0 : worker.price,
                      starting ? 0 : -worker.idle_since.time_since_epoch().count(), worker.serial);
  });
  draft.problem.bins.reserve(draft.problem.bins.size() + ours.size());
  draft.bin_owners.reserve(draft.problem.bins.capacity());
  for (Verdict* verdict : ours) add(bin_of(situation, *verdict->worker), verdict);
}

void mark_claims(const Draft& draft, const Packing& packing) {
  for (std::size_t i = 0; i < draft.bin_owners.size(); ++i) {
    if (draft.bin_owners[i] != nullptr) draft.bin_owners[i]->claimed = packing.bins[i].used;
  }
}

// Also notices work that the scheduler does not put where there seems to be room.
DemandStatus status_of(const Situation& situation, const Waiting& waiting, const Placement& placement,
                       Draft& draft) {
  Timers& timers = draft.plan.timers;
  DemandStatus status{placement.on_ready, placement.on_starting + placement.on_new, placement.unmet,
                      waiting.stuck_at(timers.now), placement.obstacle};
  if (status.stuck > 0) timers.await(waiting.futility.until);
  if (status.obstacle == Obstacle::grace) {
    for (const auto& offer : draft.problem.offers) timers.await(waiting.since + offer.grace);
  }
  if (placement.on_ready == 0) return status;
  const Worker* idle = placement.idle_bin ? draft.bin_owners[*placement.idle_bin]->worker : nullptr;
  const Instant since = std::max(std::min(waiting.offered_since, timers.now),
                                 idle != nullptr ? situation.idle_since(*idle) : waiting.changed_at);
  if (!timers.await_read(since + situation.observation.placement_time)) return status;
  status.doubt_shared_capacity = idle == nullptr;
  if (idle != nullptr) status.ignored_worker = idle->name;
  timers.plan_again();
  return status;
}

// Idle workers never block a start. Returns whether waiting work needs room that others still take up.
bool make_room(Draft& draft) {
  const auto at_limit = [](const Placement& placement) {
    return placement.obstacle == Obstacle::pool_max || placement.obstacle == Obstacle::budget;
  };
  if (std::ranges::none_of(draft.packing.placements, at_limit)) return false;
  const auto vacate = [](Room& room, const Verdict& verdict) {
    ++room.workers;
    room.spend += verdict.worker->price;
  };
  Room soon = draft.problem.room;
  for (const auto& verdict : draft.plan.verdicts) {
    if (verdict.worker->state != WorkerState::gone && verdict.is_going() && !verdict.worker->has_work())
      vacate(soon, verdict);
  }
  std::vector<Verdict*> movable = unclaimed(draft.plan);
  std::erase_if(movable, [](const Verdict* verdict) { return verdict->worker->holds_results; });
  if (movable.empty() && soon.workers == draft.problem.room.workers) return false;

  PackingProblem roomier = draft.problem;
  roomier.room = soon;
  for (const Verdict* verdict : movable) vacate(roomier.room, *verdict);
  const Packing wider = pack(roomier);
  if (wider.price <= draft.packing.price) return false;
  for (const auto& bin : std::span(wider.bins).subspan(draft.problem.bins.size()))
    soon.take(draft.problem.offers[bin.offer]);
  // A job that would take some of the idle workers gains no room from those.
  mark_claims(draft, wider);
  std::erase_if(movable, [](const Verdict* verdict) { return verdict->claimed; });
  sort_best_first(movable);
  const auto suffices = [&] { return soon.workers >= 0 && soon.spend > -1e-9; };
  auto released = movable.end();
  while (!suffices() && released != movable.begin()) vacate(soon, **--released);
  if (!suffices()) {
    mark_claims(draft, draft.packing);
    return false;
  }
  for (; released != movable.end(); ++released) (*released)->makes_room = true;
  return true;
}

}  // namespace

Draft place_work(const Situation& situation, Draft draft) {
  const WaitingList& waiting = situation.experience.waiting;
  auto& wants = draft.problem.wants;
  wants.reserve(situation.observation.demand.size());
  for (const auto& demand : situation.observation.demand) {
    const Waiting& its = waiting[wants.size()];
    wants.push_back({&demand, std::max(0, demand.count - its.stuck_at(situation.now.instant)), its.since,
                     its.wants_own_worker});
  }
  if (!wants.empty()) add_bins(situation, draft);
  draft.packing = pack(draft.problem);
  mark_claims(draft, draft.packing);
  draft.plan.demand.reserve(wants.size());
  for (std::size_t i = 0; i < wants.size(); ++i)
    draft.plan.demand.push_back(status_of(situation, waiting[i], draft.packing.placements[i], draft));
  if (make_room(draft)) draft.packing.room.workers = 0;
  return draft;
}

}  // namespace ebb::plan
