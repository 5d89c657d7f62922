#include <algorithm>

#include "ebb/plan/pass.hpp"

namespace ebb::plan {
namespace {

// Enough for a worker to restart, or for a Slurm controller to hear from its nodes again.
constexpr Duration longest_absence = 2min;

// A worker does not follow its scheduler through a restart, though its machine may start it again.
constexpr Duration longest_absence_after_outage = 30s;

Duration tolerated_absence(const Pass& pass, const Worker& worker) {
  Duration absence = longest_absence;
  if (worker.absent_after_outage)
    absence =
        pass.scaler_of(worker).stops_at_once ? pass.observation.heartbeat : longest_absence_after_outage;
  return std::min(absence, worker.rules->scale_up.boot_timeout);
}

// One that restarts is waited for a moment, but not by work.
bool is_absent(Pass& pass, const Worker& worker) {
  return worker.member == nullptr && worker.absent_since != never &&
         (!pass.observation.demand.empty() || pass.reached(worker.absent_since + brief_absence));
}

bool left_the_policy(const Pass& pass, const Worker& worker) {
  if (worker.rules == &pass.policy.defaults) return true;
  if (worker.member == nullptr || !worker.member->kind) return false;
  const Kind& kind = pass.observation.kinds[*worker.member->kind];
  return pass.fleet.picks_nodes() && (kind.outdated || kind.shape != worker.shape);
}

std::string_view reason_to_leave(Pass& pass, const Worker& worker) {
  if (!worker.must_leave.empty()) return worker.must_leave;
  if (worker.lost) return "it is lost";
  if (pass.fleet.usage().found_abandoned()) return "its cluster is being deleted";
  if (worker.gate() == Gate::fenced) return {};  // someone else's to deal with, until `drained` has passed
  if (pass.conditions.hold == Hold::draining) return "the pool is being drained";
  if (left_the_policy(pass, worker)) return "it is no longer in the policy";
  if (worker.version != worker.rules->version) return "its size or template has changed";
  if (worker.absent_since != never &&
      pass.read_since(worker.absent_since + tolerated_absence(pass, worker))) {
    return "its scheduler no longer sees it";
  }
  // Successors would only pile up beside one that cannot go.
  const bool can_go = pass.observation.drain != Drain::impossible || no_work_can_reach(pass, worker);
  if (pass.policy.max_age && can_go && !worker.has_never_joined() &&
      pass.reached(worker.requested_at + *pass.policy.max_age)) {
    return "it has reached max_age";
  }
  return {};
}

// Makes workers leave until their weights make up for `excess`. Those that are going anyway count first, and
// those with work last.
template <class Weight>
void shed(std::vector<Seat*> seats, double excess, const Weight& weight, std::string_view reason) {
  std::ranges::stable_sort(seats, {}, [](const Seat* seat) {
    const Worker& worker = *seat->worker;
    return std::tuple(worker.in_service() && seat->leaving.empty(), worker.busy(), worker.holds_results(),
                      worker.state == WorkerState::ready);
  });
  for (Seat* seat : seats) {
    if (excess < 1e-9) return;
    excess -= weight(seat);
    if (seat->leaving.empty() && seat->worker->gate() != Gate::fenced) seat->leaving = reason;
  }
}

// A reload may have lowered it.
void shed_above(int max, std::vector<Seat*> seats) {
  const auto excess = static_cast<double>(std::ssize(seats) - max);
  shed(std::move(seats), excess, [](const Seat*) { return 1; }, "the pool is above its max");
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

bool no_work_can_reach(const Pass& pass, const Worker& worker) {
  const auto& usage = pass.observation.usage;
  return usage && !usage->has_clients && usage->running == 0 && usage->waiting == 0 &&
         pass.scaler_of(worker).stops_at_once;
}

bool busy_ones_may_leave(const Pass& pass) {
  if (pass.conditions.hold != Hold::none || pass.conditions.finances.room < 0) return true;
  if (pass.policy.max_age && pass.fleet.roster().oldest_at_rest() <= pass.now - *pass.policy.max_age)
    return true;
  const auto workers = std::ssize(pass.fleet.workers());
  const auto may_exceed = [&](const policy::Shape& shape) {
    return workers > shape.max && pass.fleet.roster().count(&shape) > shape.max;
  };
  return workers > pass.plan.limits.max || std::ranges::any_of(pass.policy.shapes, may_exceed);
}

void find_leavers(Pass& pass) {
  const Instant oldest = pass.fleet.roster().oldest_at_rest();
  if (pass.policy.max_age && oldest != never) pass.reached(oldest + *pass.policy.max_age);
  for (auto& seat : pass.seats) {
    if (seat.worker->state < WorkerState::stopping) seat.leaving = reason_to_leave(pass, *seat.worker);
    seat.absent = is_absent(pass, *seat.worker);
  }
  for (const auto& shape : pass.policy.shapes) {
    if (std::ssize(pass.seats) <= shape.max) continue;
    shed_above(shape.max, living(pass, [&](const Worker& worker) { return worker.rules == &shape; }));
  }
  if (std::ssize(pass.seats) > pass.plan.limits.max)
    shed_above(pass.plan.limits.max, living(pass, [](const Worker&) { return true; }));
  if (const Finances& finances = pass.conditions.finances; finances.known && finances.room < 0) {
    shed(
        living(pass, [&](const Worker& worker) { return pass.price_of(*worker.rules) > 0; }), -finances.room,
        [&](const Seat* seat) { return pass.price_of(seat); }, "the budget is exceeded");
  }
}

}  // namespace ebb::plan
