#include <algorithm>

#include <fmt/core.h>

#include "ebb/model/units.hpp"
#include "ebb/plan/market.hpp"
#include "node_planner.hpp"
#include "start_rate.hpp"

namespace ebb::plan {
namespace {

// Notices work that the scheduler does not put where there seems to be room.
void check_futility(Pass& pass, const Market& market, const Placement& placement, const Waiting& waiting,
                    Fate& fate) {
  if (placement.on_ready == 0) return;
  const Instant offered_since = std::min(waiting.offered_since, pass.now);
  const Duration patience = pass.observation.placement_time;
  if (placement.idle_bin) {
    const Worker& worker = *market.seat_of_bin[*placement.idle_bin]->worker;
    if (pass.read_since(std::max(offered_since, std::min(worker.idle_since, pass.now)) + patience)) {
      fate.ignored_worker = worker.name;
    }
  } else {
    fate.doubt_shared_capacity = pass.read_since(std::max(offered_since, waiting.changed_at) + patience);
  }
  if (fate.doubt_shared_capacity || !fate.ignored_worker.empty()) pass.plan.wake_at = pass.now;
}

void tell_fates(Pass& pass, const Market& market, const Packing& packing) {
  pass.plan.fates.reserve(packing.placements.size());
  for (std::size_t i = 0; i < packing.placements.size(); ++i) {
    const Placement& placement = packing.placements[i];
    const Waiting& waiting = pass.fleet.waiting()[i];
    Fate& fate =
        pass.plan.fates.emplace_back(Fate{placement.on_ready, placement.on_starting + placement.on_new,
                                          placement.unmet, waiting.stuck_at(pass.now), placement.obstacle});
    check_futility(pass, market, placement, waiting, fate);
    if (fate.stuck > 0) pass.reached(waiting.futility.until);
    if (fate.obstacle != Obstacle::grace) continue;
    for (const auto& offer : market.problem.offers) pass.reached(waiting.since + offer.grace);
  }
}

void mark_claims(const Market& market, const Packing& packing) {
  for (std::size_t i = 0; i < market.seat_of_bin.size(); ++i) {
    if (market.seat_of_bin[i] != nullptr) market.seat_of_bin[i]->claimed = packing.bins[i].used;
  }
}

// The idle workers that no work claims.
std::vector<Seat*> unclaimed(Pass& pass) {
  std::vector<Seat*> seats;
  seats.reserve(pass.seats.size());
  for (auto& seat : pass.seats) {
    if (is_capacity(seat) && seat.leaving.empty() && !seat.claimed && !seat.worker->busy())
      seats.push_back(&seat);
  }
  return seats;
}

// Idle workers never block a start. Returns whether waiting work needs room that others still take up.
bool make_room(Pass& pass, const Market& market, const Packing& packing, std::vector<Seat*>& idle) {
  const auto at_limit = [](const Placement& placement) {
    return placement.obstacle == Obstacle::pool_max || placement.obstacle == Obstacle::budget;
  };
  if (std::ranges::none_of(packing.placements, at_limit)) return false;
  const auto vacate = [&](Room& room, const Seat* seat) {
    ++room.workers;
    room.spend += pass.price_of(seat);
  };
  Room soon = market.problem.room;
  for (const auto& seat : pass.seats) {
    const Worker& worker = *seat.worker;
    const bool going = worker.state != WorkerState::gone && (!worker.in_service() || !seat.leaving.empty());
    if (going && !worker.has_work()) vacate(soon, &seat);
  }
  std::vector<Seat*> movable = idle;
  std::erase_if(movable, [](const Seat* seat) { return seat->worker->holds_results(); });
  if (movable.empty() && soon.workers == market.problem.room.workers) return false;

  PackingProblem roomier = market.problem;
  roomier.room = soon;
  for (const Seat* seat : movable) vacate(roomier.room, seat);
  const Packing wider = pack(roomier);
  if (wider.price <= packing.price) return false;
  for (const auto& bin : std::span(wider.bins).subspan(market.problem.bins.size())) {
    --soon.workers;
    soon.spend -= market.problem.offers[bin.offer].spend;
  }
  // A job that would take some of the idle workers gains no room from those.
  mark_claims(market, wider);
  std::erase_if(movable, [](const Seat* seat) { return seat->claimed; });
  sort_best_first(pass, movable);
  const auto suffices = [&] { return soon.workers >= 0 && soon.spend > -1e-9; };
  auto released = movable.end();
  while (!suffices() && released != movable.begin()) vacate(soon, *--released);
  if (!suffices()) {
    mark_claims(market, packing);
    return false;
  }
  for (; released != movable.end(); ++released) (*released)->makes_room = true;
  idle = unclaimed(pass);
  std::erase_if(idle, [](const Seat* seat) { return seat->makes_room; });
  return true;
}

// Whether a cheaper shape could take the place of this worker, which is kept only for a count.
bool is_needlessly_dear(const Pass& pass, const Worker& worker, const Market& market, const Packing& packing,
                        const std::vector<Seat*>& idle) {
  if (worker.holds_results() || worker.state != WorkerState::ready) return false;
  const auto undercuts = [&](const policy::Shape& shape) {
    return shape.scale_up.grace <= worker.rules->scale_up.grace &&
           pass.price_of(shape) < pass.price_of(*worker.rules);
  };
  const auto cheapest = cheapest_offer(market.problem, packing);
  // Those that are starting come last, and one of them may have taken the last room.
  const Worker& last = *idle.back()->worker;
  return (cheapest && undercuts(*market.problem.offers[*cheapest].rules)) ||
         (last.state == WorkerState::starting && undercuts(*last.rules));
}

// Keeps the idle workers that `min`, `spare` and the scheduler's floor ask for. Returns how many more they
// need.
int keep_reserve(Pass& pass, const Market& market, const Packing& packing, std::vector<Seat*>& idle) {
  const auto staying = pass.resting() + std::ranges::count_if(pass.seats, [](const Seat& seat) {
                         return is_capacity(seat) && seat.leaving.empty() && !seat.makes_room;
                       });
  const auto others = staying - std::ssize(idle) + std::ssize(packing.bins) - std::ssize(market.problem.bins);
  const auto for_min = pass.plan.limits.min - others;
  const auto for_floor = pass.observation.floor.workers - others;
  const auto wanted = std::max({for_min, for_floor, std::ptrdiff_t{pass.plan.limits.spare}});
  if (wanted <= 0) return 0;
  sort_best_first(pass, idle);
  std::ptrdiff_t kept = 0;
  std::ptrdiff_t dear = 0;
  for (std::ptrdiff_t i = 0; i < std::ssize(idle) && kept < wanted + dear; ++i) {
    Seat& seat = *idle[static_cast<std::size_t>(i)];
    if (i >= wanted && seat.worker->state != WorkerState::starting) continue;
    ++kept;
    seat.kept = "kept as a spare";
    if (i < for_floor) seat.kept = "kept for a client, or for the results held";
    if (i < for_min) seat.kept = "kept for min";
    // It stays until the cheaper one is ready, and so outranks it.
    const bool overdue =
        i < wanted && is_needlessly_dear(pass, *seat.worker, market, packing, idle) &&
        pass.reached(std::min(seat.worker->idle_since, pass.now) + seat.worker->rules->scale_down.grace);
    if (overdue) ++dear;
  }
  return static_cast<int>(wanted + dear - kept);
}

std::string reserve_reason(const Pass& pass, int for_work) {
  const auto workers = std::ssize(pass.fleet.workers()) + for_work;
  if (pass.plan.limits.min > workers) return fmt::format("to keep min {}", pass.plan.limits.min);
  if (pass.observation.floor.workers > workers) return "for " + pass.observation.floor.purpose;
  return pass.plan.limits.spare > 0 ? fmt::format("to keep {} spare", pass.plan.limits.spare)
                                    : "to replace another";
}

// Whether a worker that must leave holds results that no other worker could take.
bool results_need_heir(const Pass& pass) {
  if (!pass.observation.drain_removes()) return false;
  const auto holds = [](const Seat& seat) { return !seat.leaving.empty() && seat.worker->holds_results(); };
  const auto stays = [](const Seat& seat) { return is_capacity(seat) && seat.leaving.empty(); };
  return std::ranges::any_of(pass.seats, holds) && std::ranges::none_of(pass.seats, stays) &&
         pass.fleet.others().empty();
}

// Adds the workers that `min`, `spare` and the forecasts ask for. Returns what those without a forecast are
// for.
std::string add_reserve(Pass& pass, const Market& market, Packing& packing, std::vector<Seat*> idle) {
  const auto for_work = static_cast<int>(packing.bins.size() - market.problem.bins.size());
  int missing = keep_reserve(pass, market, packing, idle);
  std::string reason = missing > 0 ? reserve_reason(pass, for_work) : "";
  if (missing <= 0 && for_work == 0 && results_need_heir(pass)) {
    missing = 1;
    reason = "to take over the results of a worker that must leave";
  }
  while (missing > 0 && open_cheapest(market.problem, packing)) --missing;

  for (const auto& shape : pass.policy.shapes) {
    if (!shape.scale_down.wait_weight) continue;
    int spares = follow_forecast(pass, pass.index_of(&shape), market, packing, idle);
    for (; spares > 0 && open_cheapest(market.problem, packing, &shape); --spares)
      packing.bins.back().foreseen = true;
  }
  return reason;
}

void start(Pass& pass, const Market& market, const Packing& packing, std::string_view for_reserve) {
  if (packing.bins.size() == market.problem.bins.size()) return;
  std::int64_t served = 0;
  for (const auto& placement : packing.placements) served += placement.on_new;
  const std::string for_work = "for " + counted(served, "waiting " + pass.observation.work_noun);
  StartRate rate(pass);
  for (const auto& bin : std::span(packing.bins).subspan(market.problem.bins.size())) {
    const std::size_t shape = market.problem.offers[bin.offer].shape;
    if (!rate.admits(shape)) continue;
    const std::string_view unused = bin.foreseen ? pass.plan.foresights[shape].why_started : for_reserve;
    pass.start(shape, "", bin.used ? for_work : unused);
  }
}

void scale_up_nodes(Pass& pass) {
  NodePlanner nodes(pass, survey(pass));
  Packing packing = nodes.serve_scheduler(unclaimed(pass));
  std::vector<Seat*> idle = unclaimed(pass);
  std::erase_if(idle, [](const Seat* seat) { return seat->makes_room; });
  const std::string reason = add_reserve(pass, nodes.market(), packing, std::move(idle));
  nodes.finish(packing, reason);
}

}  // namespace

void sort_best_first(const Pass& pass, std::vector<Seat*>& seats) {
  sort_seats(seats, [&](const Seat* seat) {
    const Worker& worker = *seat->worker;
    const bool starting = worker.state == WorkerState::starting;
    return std::tuple(!worker.holds_results(), starting, pass.price_of(seat), worker.rules->size.millicores,
                      starting ? 0 : -worker.idle_since.time_since_epoch().count(), worker.serial);
  });
}

void scale_up(Pass& pass) {
  if (pass.fleet.picks_nodes()) {
    scale_up_nodes(pass);
    return;
  }
  const Market market = survey(pass);
  Packing packing = pack(market.problem);
  mark_claims(market, packing);
  tell_fates(pass, market, packing);

  std::vector<Seat*> idle = unclaimed(pass);
  if (make_room(pass, market, packing, idle)) packing.room.workers = 0;
  const std::string reason = add_reserve(pass, market, packing, std::move(idle));
  start(pass, market, packing, reason);
}

}  // namespace ebb::plan
