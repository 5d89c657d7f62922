#include "ebb/plan/market.hpp"

#include <algorithm>

namespace ebb::plan {
namespace {

Bin bin_of(const Pass& pass, const Worker& worker) {
  const auto& kinds = pass.observation.kinds;
  std::optional<std::size_t> kind = worker.member != nullptr ? worker.member->kind : std::nullopt;
  if (!kind) {
    const auto found = std::ranges::find(kinds, worker.shape, &Kind::shape);
    if (found != kinds.end()) kind = found - kinds.begin();
  }
  if (!worker.joined() && !worker.busy()) return {worker.name, kind ? kinds[*kind].size : Resources{}};
  return {.name = worker.name,
          .free = worker.member->free,
          .empty = !worker.busy(),
          .ready = worker.state == WorkerState::ready,
          .shared = worker.busy()};
}

void add_bins(Pass& pass, Market& market) {
  if (market.problem.wants.empty()) return;
  const auto add = [&](Bin&& bin, Seat* seat) {
    if (bin.free.millicores <= 0) return;
    market.problem.bins.push_back(std::move(bin));
    market.seat_of_bin.push_back(seat);
  };
  for (const Member* member : pass.fleet.others()) {
    if (!member->joined || (member->gate != Gate::none && member->gate != Gate::open)) continue;
    add({member->name, member->free, !member->busy, true, true}, nullptr);
  }
  std::vector<Seat*> seats;
  seats.reserve(pass.seats.size());
  for (auto& seat : pass.seats) {
    const Worker& worker = *seat.worker;
    if (is_capacity(seat) && (!worker.busy() || worker.member->free.millicores > 0)) seats.push_back(&seat);
  }
  // Work goes to busy workers, then to cheap and recently used ones, so that the others can reach their
  // grace.
  market.problem.bins.reserve(market.problem.bins.size() + seats.size());
  market.seat_of_bin.reserve(market.problem.bins.capacity());
  sort_seats(seats, [&](const Seat* seat) {
    const Worker& worker = *seat->worker;
    const bool starting = worker.state == WorkerState::starting;
    return std::tuple(starting, !worker.busy(), starting ? 0 : pass.price_of(seat),
                      starting ? 0 : -worker.idle_since.time_since_epoch().count(), worker.serial);
  });
  for (Seat* seat : seats) add(bin_of(pass, *seat->worker), seat);
}

Obstacle closure_of(Pass& pass, const policy::Shape& shape) {
  if (pass.conditions.hold == Hold::draining) return Obstacle::pool_draining;
  if (pass.fleet.usage().timers().cleaned_up) return Obstacle::cleaned_up;
  if (pass.conditions.room <= 0) return Obstacle::shared_max;
  if (!pass.conditions.finances.known) return Obstacle::unready;
  if (!pass.conditions.can_record) return Obstacle::cannot_record;
  const Sight& sight = pass.fleet.sight(shape.scaler);
  if (!sight.known) return sight.tried ? Obstacle::scaler_blind : Obstacle::unready;
  return pass.reached(pass.fleet.health(shape.name).paused_until()) ? Obstacle::none : Obstacle::backing_off;
}

// Size breaks ties between prices, so that unpriced shapes still rank.
double tie_breaker(const policy::Shape& shape, const Resources& size) {
  const double cores = static_cast<double>(size.millicores) / one_core;
  const double gibibytes = static_cast<double>(size.memory) / (1024 * mebibyte);
  // The constant makes one full large worker a little cheaper than several small ones.
  return 1e-9 * (0.01 + cores + (gibibytes / 8) + (8 * std::max<double>(shape.gpus, size.amount("gpu"))));
}

void add_offers(Pass& pass, PackingProblem& problem) {
  const auto& kinds = pass.observation.kinds;
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const policy::Shape* shape = pass.policy.find_shape(kinds[i].shape);
    if (shape == nullptr) continue;
    Offer offer;
    offer.kind = i;
    offer.shape = pass.index_of(shape);
    offer.rules = shape;
    offer.size = kinds[i].size;
    offer.spend = pass.price_of(*shape);
    offer.price = offer.spend + tie_breaker(*shape, offer.size);
    offer.grace = shape->scale_up.grace;
    offer.failed_at = pass.fleet.health(shape->name).starts.failed_at;
    offer.closed = kinds[i].outdated ? Obstacle::no_node : closure_of(pass, *shape);
    problem.offers.push_back(std::move(offer));
  }
}

Room room_in(const Pass& pass) {
  Room room{pass.plan.limits.max - static_cast<int>(pass.resting())};
  for (const auto& shape : pass.policy.shapes)
    room.by_shape.push_back(shape.max - pass.resting(room.by_shape.size()));
  for (const auto& seat : pass.seats) {
    if (seat.worker->state == WorkerState::gone) continue;
    --room.workers;
    if (seat.worker->rules != &pass.policy.defaults) --room.by_shape[pass.index_of(seat.worker->rules)];
  }
  room.workers = std::min(room.workers, pass.conditions.room);
  room.spend = pass.conditions.finances.room;
  return room;
}

}  // namespace

Market survey(Pass& pass) {
  Market market;
  PackingProblem& problem = market.problem;
  problem.needs = pass.observation.needs;
  problem.now = pass.now;
  problem.pool_max = pass.plan.limits.max;
  problem.room = room_in(pass);
  add_offers(pass, problem);
  if (pass.fleet.picks_nodes()) return market;
  problem.wants.reserve(pass.observation.demand.size());
  for (const auto& demand : pass.observation.demand) {
    const Waiting& waiting = pass.fleet.waiting()[problem.wants.size()];
    const int count = std::max(0, demand.count - waiting.stuck_at(pass.now));
    problem.wants.push_back({&demand, count, waiting.since, waiting.wants_own_worker});
  }
  add_bins(pass, market);
  return market;
}

}  // namespace ebb::plan
