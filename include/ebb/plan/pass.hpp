#pragma once

#include <vector>

#include "ebb/plan/fleet.hpp"

namespace ebb::plan {

// A worker, and what this plan has found out about it so far.
struct Seat {
  const Worker* worker = nullptr;
  std::string_view leaving{};  // why it must go, whatever the demand
  bool claimed = false;        // by waiting work
  std::string_view kept{};     // why it stays although idle
  bool makes_room = false;     // for a worker that waiting work can use
  Verdict verdict{};
};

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
  [[nodiscard]] Moment moment() const { return {now, conditions.wall}; }
  [[nodiscard]] std::size_t index_of(const policy::Shape* shape) const {
    return static_cast<std::size_t>(shape - policy.shapes.data());
  }
  // How many busy workers have no seat.
  [[nodiscard]] int resting(std::size_t shape) const {
    return plan.judges_all ? 0 : fleet.roster().resting(&policy.shapes[shape]);
  }
  [[nodiscard]] std::ptrdiff_t resting() const { return std::ssize(fleet.workers()) - std::ssize(seats); }
  [[nodiscard]] double price_of(const policy::Shape& shape) const;
  [[nodiscard]] double price_of(const Seat* seat) const { return price_of(*seat->worker->rules); }
  // Whether `time` has come. If not, the next plan is made then.
  bool reached(Instant time);
  // Whether the observation was begun at `time` or later. If not, one is asked for.
  bool read_since(Instant time);
  [[nodiscard]] bool can_see(const Worker& worker) const { return fleet.sight(worker.rules->scaler).known; }
};

// Whether anything but news of a worker itself could make a busy one leave.
bool busy_ones_may_leave(const Pass& pass);
// Finds the workers that must go, whatever the demand.
void find_leavers(Pass& pass);
// Whether the scheduler will put waiting work on the worker, now or once it is up.
bool is_capacity(const Seat& seat);
// Packs the demand, settles which idle workers stay, and starts what is missing.
void scale_up(Pass& pass);
// Moves each worker a step along: into service, or out through a drain, a fresh read and a stop.
void shepherd(Pass& pass);

}  // namespace ebb::plan
