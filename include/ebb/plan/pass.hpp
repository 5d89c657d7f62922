#pragma once

#include <algorithm>
#include <vector>

#include "ebb/plan/fleet.hpp"

namespace ebb::plan {

// A worker, and what this plan has found out about it so far.
struct Seat {
  const Worker* worker = nullptr;
  std::string_view leaving{};  // why it must go, whatever the demand
  bool absent = false;         // from its scheduler, which so can give it no work
  bool claimed = false;        // by waiting work
  std::string_view kept{};     // why it stays although idle
  bool makes_room = false;     // for a worker that waiting work can use
  Verdict verdict{};
};

// Works out each seat's key only once. No two keys may be equal.
template <class Key>
void sort_seats(std::vector<Seat*>& seats, const Key& key) {
  std::vector<std::pair<decltype(key(nullptr)), Seat*>> keyed;
  keyed.reserve(seats.size());
  for (Seat* seat : seats) keyed.emplace_back(key(seat), seat);
  const auto by_key = [](const auto& one, const auto& other) { return one.first < other.first; };
  if (std::ranges::is_sorted(keyed, by_key)) return;
  std::ranges::sort(keyed, by_key);
  std::ranges::transform(keyed, seats.begin(), [](const auto& entry) { return entry.second; });
}

// Enough for a worker's process to start again and rejoin.
inline constexpr Duration brief_absence = 10s;

// The state that the steps of one plan share.
struct Pass {
  const Fleet& fleet;
  const policy::Pool& policy;
  const Observation& observation;
  const Conditions& conditions;
  Instant now;
  std::vector<Seat> seats{};

  Plan plan{};

  // Adds the worker to the action with the same verb, shape and reason, and returns that action's index.
  std::size_t act(Verb verb, std::string_view shape, std::string_view worker, std::string_view reason = {});
  void act(Verb verb, const Worker& worker, std::string_view reason = {}) {
    act(verb, worker.shape, worker.name, reason);
  }
  void start(std::size_t shape, std::string_view name, std::string_view reason) {
    plan.start_order.push_back(act(Verb::start, policy.shapes[shape].name, name, reason));
  }
  [[nodiscard]] Moment moment() const { return {now, conditions.wall}; }
  [[nodiscard]] std::size_t index_of(const policy::Shape* shape) const {
    return static_cast<std::size_t>(shape - policy.shapes.data());
  }
  // How many busy workers have no seat.
  [[nodiscard]] int resting(std::size_t shape) const {
    return plan.judges_all ? 0 : fleet.roster().resting(&policy.shapes[shape]);
  }
  [[nodiscard]] std::ptrdiff_t resting() const { return std::ssize(fleet.workers()) - std::ssize(seats); }
  [[nodiscard]] double price_of(const policy::Shape& shape) const {
    const auto& prices = conditions.finances.prices;
    if (prices.empty() || &shape == &policy.defaults) return per_hour(shape.price.value_or(0));
    return prices[index_of(&shape)];
  }
  [[nodiscard]] double price_of(const Seat* seat) const { return price_of(*seat->worker->rules); }
  // Whether `time` has come. If not, the next plan is made then.
  bool reached(Instant time);
  // Whether the observation was begun at `time` or later. If not, one is asked for.
  bool read_since(Instant time);
  [[nodiscard]] const policy::ScalerSettings& scaler_of(const Worker& worker) const {
    return *policy.scalers[worker.rules->scaler];
  }
  [[nodiscard]] bool can_see(const Worker& worker) const { return fleet.sight(worker.rules->scaler).known; }
};

// Whether the worker would be gone before anyone could submit work.
bool no_work_can_reach(const Pass& pass, const Worker& worker);
// Whether anything but news of a worker itself could make a busy one leave.
bool busy_ones_may_leave(const Pass& pass);
// Finds the workers that must go, whatever the demand.
void find_leavers(Pass& pass);
// Whether the scheduler will put waiting work on the worker, now or once it is up.
inline bool is_capacity(const Seat& seat) {
  const Worker& worker = *seat.worker;
  if (!worker.in_service() || seat.absent || worker.gate() == Gate::fenced) return false;
  // A scheduler without gates goes on using a worker for as long as its work keeps it there.
  return seat.leaving.empty() || (worker.gate() == Gate::none && worker.has_work());
}
// Idle workers in the order in which they are kept.
void sort_best_first(const Pass& pass, std::vector<Seat*>& seats);
// Packs the demand, settles which idle workers stay, and starts what is missing.
void scale_up(Pass& pass);
// Moves each worker a step along: into service, or out through a drain, a fresh read and a stop.
void shepherd(Pass& pass);
// A paused pool must still do this.
void reopen_half_drained(Pass& pass);

}  // namespace ebb::plan
