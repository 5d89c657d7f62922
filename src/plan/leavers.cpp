#include <algorithm>

#include "ebb/plan/pass.hpp"

namespace ebb::plan {
namespace {

// Enough for a worker to restart, or for a Slurm controller to hear from its nodes again.
constexpr Duration longest_absence = 2min;

bool left_the_policy(const Pass& pass, const Worker& worker) {
  if (worker.rules == &pass.policy.defaults) return true;
  if (worker.member == nullptr || !worker.member->kind) return false;
  const Kind& kind = pass.observation.kinds[*worker.member->kind];
  return kind.fixed_names && kind.shape != worker.shape;
}

std::string_view reason_to_leave(Pass& pass, const Worker& worker) {
  if (!worker.must_leave.empty()) return worker.must_leave;
  if (worker.lost) return "it is lost";
  if (worker.gate() == Gate::fenced) return {};  // someone else's to deal with, until `drained` has passed
  if (pass.conditions.hold == Hold::draining) return "the pool is being drained";
  if (left_the_policy(pass, worker)) return "it is no longer in the policy";
  if (worker.version != worker.rules->version) return "its size or template has changed";
  const Duration absence = std::min(longest_absence, worker.rules->scale_up.boot_timeout);
  if (worker.absent_since != never && pass.read_since(worker.absent_since + absence)) {
    return "its scheduler no longer sees it";
  }
  if (pass.policy.max_age && !worker.has_never_joined() &&
      pass.reached(worker.requested_at + *pass.policy.max_age)) {
    return "it has reached max_age";
  }
  return {};
}

// A reload may have lowered a limit. Those that are going anyway go first, and those with work last.
void shed(std::vector<Seat*> seats, int limit) {
  if (std::ssize(seats) <= limit) return;
  std::ranges::stable_sort(seats, {}, [](const Seat* seat) {
    const Worker& worker = *seat->worker;
    return std::tuple(worker.in_service() && seat->leaving.empty(), worker.busy(), worker.holds_results(),
                      worker.state == WorkerState::ready);
  });
  seats.resize(seats.size() - static_cast<std::size_t>(limit));
  for (Seat* seat : seats) {
    if (seat->leaving.empty() && seat->worker->gate() != Gate::fenced)
      seat->leaving = "the pool is above its max";
  }
}

template <class Predicate>
std::vector<Seat*> living(Pass& pass, const Predicate& predicate) {
  std::vector<Seat*> seats;
  for (auto& seat : pass.seats) {
    if (seat.worker->state != WorkerState::gone && predicate(*seat.worker)) seats.push_back(&seat);
  }
  return seats;
}

}  // namespace

void find_leavers(Pass& pass) {
  for (auto& seat : pass.seats) {
    if (seat.worker->state < WorkerState::stopping) seat.leaving = reason_to_leave(pass, *seat.worker);
  }
  for (const auto& shape : pass.policy.shapes) {
    if (std::ssize(pass.seats) <= shape.max) continue;
    shed(living(pass, [&](const Worker& worker) { return worker.rules == &shape; }), shape.max);
  }
  if (std::ssize(pass.seats) > pass.policy.max)
    shed(living(pass, [](const Worker&) { return true; }), pass.policy.max);
}

bool is_capacity(const Seat& seat) {
  const Worker& worker = *seat.worker;
  if (!worker.in_service() || worker.gate() == Gate::fenced) return false;
  // A scheduler without gates goes on using a worker for as long as its work keeps it there.
  return seat.leaving.empty() || (worker.gate() == Gate::none && (worker.busy() || worker.holds_results()));
}

}  // namespace ebb::plan
