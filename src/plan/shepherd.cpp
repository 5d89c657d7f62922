#include <algorithm>

#include <fmt/core.h>

#include "ebb/model/units.hpp"
#include "ebb/plan/pass.hpp"

namespace ebb::plan {
namespace {

// How old the read before a stop may be.
constexpr Duration fresh = 250ms;

// Calls that are repeated wait for the next multiple of `interval`, so that one serves many workers.
Instant next_multiple(Instant time, Duration interval) {
  return time == long_ago ? time : time + interval - time.time_since_epoch() % interval;
}

class Shepherd {
 public:
  explicit Shepherd(Pass& pass) : pass_(pass) {}

  void run() {
    if (!pass_.fleet.blind()) choose_heir();
    if (!pass_.fleet.blind() && !has_heir_) choose_last_to_leave();
    for (auto& seat : pass_.seats) {
      seat.verdict.wanted = seat.claimed || !seat.kept.empty();
      seat.verdict.why = tend(seat);
    }
    if (stranger_) {
      pass_.plan.notices.push_back({"stranger",
                                    "not stopping a worker that never joined, because one of another name "
                                    "has joined since and has work; a worker's name must be {name}"});
    }
  }

  void reopen_all() {
    for (const auto& seat : pass_.seats) reopen(*seat.worker);
  }

 private:
  // A drain that removes workers cannot be left half done: tasks wait on a closed worker, and so does a
  // shuffle.
  void reopen(const Worker& worker) {
    // Nor can a start: its job waits for the address and the prolog.
    if (pass_.fleet.picks_nodes()) admit_if_closed(worker);
    if (!pass_.observation.drain_removes() || !worker.joined()) return;
    if (worker.state == WorkerState::ready && worker.drained) admit_if_closed(worker);
    if (worker.state == WorkerState::draining && may_call(worker) && pass_.read_since(worker.settled_at))
      pass_.act(Verb::keep, worker, "its drain cannot go on for now");
  }

  // Results can move only to a worker that stays. If none would, the last one used stays for them.
  void choose_heir() {
    if (std::ranges::none_of(pass_.seats, [](const Seat& seat) { return seat.worker->holds_results(); }))
      return;
    has_heir_ = std::ranges::any_of(pass_.fleet.others(), [](const Member* member) {
      return member->joined && member->gate != Gate::fenced;
    });
    Seat* heir = nullptr;
    const auto rank = [](const Seat* seat) {
      const Worker& worker = *seat->worker;
      return std::tuple(worker.joined(), worker.busy() || seat->claimed || !seat->kept.empty(),
                        worker.holds_results(), worker.idle_since);
    };
    for (auto& seat : pass_.seats) {
      if (!is_capacity(seat) || !seat.leaving.empty() || seat.makes_room) continue;
      if (heir == nullptr || rank(&seat) > rank(heir)) heir = &seat;
    }
    if (has_heir_ || heir == nullptr || !pass_.observation.drain_removes()) return;
    has_heir_ = heir->worker->joined();
    if (heir->kept.empty()) heir->kept = "kept to hold results";
  }

  // When all workers must leave at once, there may be no room for a new one until some have. So one of them
  // takes over the others' results, and goes last.
  void choose_last_to_leave() {
    if (!pass_.observation.drain_removes() || pass_.conditions.hold != Hold::none) return;
    const Worker* youngest = nullptr;
    int holders = 0;
    for (const auto& seat : pass_.seats) {
      const Worker& worker = *seat.worker;
      if (seat.leaving.empty() || !worker.holds_results()) continue;
      ++holders;
      if (youngest == nullptr || worker.serial > youngest->serial) youngest = &worker;
    }
    if (holders < 2) return;
    last_to_leave_ = youngest;
    has_heir_ = youngest->state == WorkerState::ready && youngest->gate() != Gate::drained;
  }

  std::string_view tend_last_to_leave(const Worker& worker) {
    if (worker.state != WorkerState::draining)
      admit_if_closed(worker);
    else if (may_call(worker))
      pass_.act(Verb::keep, worker, "it takes over the others' results, and leaves last");
    return "leaves last, to hold the results";
  }

  std::string_view tend(Seat& seat) {
    const Worker& worker = *seat.worker;
    if (worker.state == WorkerState::gone) {
      if (!worker.launching && may_call(worker)) pass_.act(Verb::forget, worker);
      return "gone";
    }
    if (worker.ended) return stop_at_once(worker, worker.in_service() ? "it has ended" : worker.stop_reason);
    if (goes_with_its_cluster(worker)) return stop_at_once(worker, "its cluster is being deleted");
    if (pass_.fleet.blind()) return tend_blind(worker);
    if (!pass_.can_see(worker)) {
      reopen(worker);
      return "held, because its scaler's list cannot be read";
    }
    if (worker.omitted_again_at != never) pass_.read_since(worker.omitted_again_at);
    if (worker.source != pass_.policy.probe->identity && !worker.lost) {
      return "held, because it was started for another scheduler; `ebb drain` with its name stops it";
    }
    if (worker.state < WorkerState::stopping && worker.launch < Launch::accepted && !worker.launching) {
      pass_.act(Verb::resume_start, worker);
    }
    if (pass_.fleet.picks_nodes()) {
      admit_if_closed(worker);
      if (!worker.in_service() || !seat.leaving.empty()) return tend_leaving_node(seat);
    }
    if (&worker == last_to_leave_) return tend_last_to_leave(worker);
    if (worker.in_service()) return seat.leaving.empty() ? tend_staying(seat) : tend_leaving(seat);
    return tend_outgoing(seat);
  }

  // The read that found the cluster abandoned may be the last that its scheduler answers, and the admin's
  // `cleanup` has given up its results.
  [[nodiscard]] bool goes_with_its_cluster(const Worker& worker) const {
    if (!pass_.fleet.usage().found_abandoned() || worker.busy()) return false;
    return pass_.fleet.blind() || worker.holds_results() || !worker.joined() ||
           !pass_.observation.drain_removes();
  }

  std::string_view tend_blind(const Worker& worker) {
    if (pass_.fleet.usage().has_given_up(pass_.policy) && pass_.can_see(worker)) {
      return stop_at_once(worker, "its scheduler has been silent for give_up_after");
    }
    return "held, because the scheduler cannot be read";
  }

  std::string_view tend_staying(Seat& seat) {
    const Worker& worker = *seat.worker;
    const bool starting = worker.state == WorkerState::starting;
    if (starting) pass_.read_since(worker.boot_deadline());
    if (worker.gate() == Gate::fenced && !starting) return tend_fenced(seat);
    if (worker.member == nullptr && worker.absent_since != never && !seat.makes_room)
      return tend_absent(seat);
    admit_if_closed(worker);
    if (worker.busy()) {
      seat.verdict.may_rest = needs_no_care(worker);
      return starting && worker.member->awaited ? "starting for waiting work" : "busy";
    }
    if (seat.claimed) return starting ? "starting for waiting work" : "idle, and waiting work fits it";
    if (seat.makes_room) return drain(worker, "waiting work needs its place for another shape");
    if (!seat.kept.empty()) return seat.kept;
    if (worker.holds_results() && !can_move_results(worker)) return why_results_stay(worker);

    seat.verdict.until = grace_ends(worker);
    if (!pass_.reached(seat.verdict.until)) return starting ? "starting, but no longer needed" : "idle";
    return drain(worker, starting ? "no longer needed" : why_too_idle(*worker.rules));
  }

  std::string_view tend_absent(Seat& seat) {
    const Worker& worker = *seat.worker;
    constexpr std::string_view why = "its scheduler no longer sees it";
    const Instant end = worker.absent_since + std::max(worker.rules->scale_down.grace, brief_absence);
    return pass_.read_since(end) ? drain(worker, why) : why;
  }

  // Of a busy worker that stays.
  static bool needs_no_care(const Worker& worker) {
    return worker.state == WorkerState::ready && worker.joined() && worker.gate() <= Gate::open &&
           worker.member->free.millicores <= 0 && !worker.holds_results() &&
           worker.launch == Launch::accepted && worker.omitted_at == never;
  }

  [[nodiscard]] Instant grace_ends(const Worker& worker) const {
    // The forecast has had its say, so only time that is paid for anyway is left.
    if (worker.rules->scale_down.wait_weight) return worker.requested_at + worker.minimum;
    return std::min(worker.idle_since, pass_.now) + worker.rules->scale_down.grace;
  }

  std::string_view why_too_idle(const policy::Shape& shape) {
    if (shape.scale_down.wait_weight) return pass_.plan.foresights[pass_.index_of(&shape)].why_not_kept;
    if (std::exchange(worded_grace_, shape.scale_down.grace) != shape.scale_down.grace)
      idle_for_ = "idle for " + format_duration(shape.scale_down.grace);
    return idle_for_;
  }

  void admit_if_closed(const Worker& worker) {
    const bool closed = pass_.fleet.picks_nodes() ? worker.member != nullptr && worker.member->starting &&
                                                        worker.state < WorkerState::stopping
                                                  : worker.gate() == Gate::drained;
    if (!closed || admitted_ == &worker || worker.launch != Launch::accepted || !may_call(worker) ||
        !pass_.read_since(worker.settled_at))
      return;
    pass_.act(Verb::admit, worker);
    admitted_ = &worker;
  }

  std::string_view tend_fenced(Seat& seat) {
    const Worker& worker = *seat.worker;
    if (worker.member->exemption == Exemption::maintenance) return "left alone for maintenance";
    const auto& limit = worker.rules->scale_down.drained;
    if (limit && worker.started_by_us && !worker.busy()) {
      seat.verdict.until = std::min(worker.idle_since, pass_.now) + *limit;
      if (pass_.reached(seat.verdict.until)) {
        return drain(worker, "drained by someone else, and empty for " + format_duration(*limit));
      }
    }
    return "drained by someone else";
  }

  std::string_view tend_leaving(const Seat& seat) {
    const Worker& worker = *seat.worker;
    if (worker.gate() == Gate::none && worker.busy()) return "busy, and leaves once it is idle";
    if (worker.holds_results() && !can_move_results(worker)) {
      admit_if_closed(worker);  // it may as well work while it waits
      return why_results_stay(worker);
    }
    if (worker.refusals.holds(pass_.now)) admit_if_closed(worker);
    return drain(worker, seat.leaving);
  }

  // Draining, or stopping after a stop that failed.
  std::string_view tend_outgoing(const Seat& seat) {
    const Worker& worker = *seat.worker;
    const bool draining = worker.state == WorkerState::draining;
    const std::string_view state = name_of(worker.state);
    if (!may_call(worker) || !pass_.read_since(worker.settled_at)) return state;

    const bool cannot_finish =
        worker.gate() == Gate::none && (worker.busy() || (worker.holds_results() && worker.drained));
    if (draining && (cannot_finish || (worker.busy() && seat.leaving.empty()))) {
      pass_.act(Verb::keep, worker, "work has landed");
      return "busy";
    }
    if (const auto why = why_held(worker); !why.empty()) return why;
    const bool must_be_removed = pass_.observation.drain_removes() && worker.joined();
    if ((draining && !worker.drained) || (worker.gate() == Gate::open && !must_be_removed)) {
      pass_.act(Verb::drain, worker);
      return state;
    }
    if (must_be_removed && reached_in_step(std::max(worker.settled_at, worker.refusals.until)))
      pass_.act(Verb::drain, worker);
    if (worker.has_work()) return "leaves once its work has ended";
    if (!must_be_removed) stop_after_fresh_read(worker, worker.stop_reason);
    return state;
  }

  // Where the scheduler picks nodes, it also says when one has been powered down.
  std::string_view tend_leaving_node(const Seat& seat) {
    const Worker& worker = *seat.worker;
    const std::string_view reason = worker.in_service() ? seat.leaving : std::string_view(worker.stop_reason);
    const std::string_view state = worker.in_service() ? "draining" : name_of(worker.state);
    if (admitted_ == &worker || !may_call(worker) || !pass_.read_since(worker.settled_at)) return state;

    const bool holds_up_a_job = worker.member != nullptr && worker.member->awaited && !worker.joined();
    // Nothing runs on a node that is not up, and its job is to wait for its next machine.
    const bool starts_again = holds_up_a_job &&
                              (worker.start_failed || worker.state == WorkerState::stopping) &&
                              pass_.fleet.remedy_for(worker.name, *worker.rules, pass_.now) == Remedy::start;
    const bool is_down = worker.member == nullptr || (worker.gate() == Gate::drained && !worker.busy());
    if (starts_again || is_down || worker.is_powered_down()) {
      stop_after_fresh_read(worker, reason);
      return state;
    }
    if (holds_up_a_job) {
      if (worker.start_failed) return "its job is being moved";
      pass_.read_since(worker.boot_deadline());
      return "starting for a job, and leaves once that has ended";
    }
    const bool is_due = worker.in_service() || ((worker.gate() != Gate::closing || !worker.busy()) &&
                                                reached_in_step(worker.settled_at));
    if (is_due) pass_.act(Verb::drain, worker, worker.in_service() ? reason : "");
    return worker.busy() ? "leaves once its work has ended" : state;
  }

  void stop_after_fresh_read(const Worker& worker, std::string_view reason) {
    if (pass_.now - pass_.observation.ended > fresh) {
      pass_.read_since(pass_.now);
    } else {
      pass_.act(Verb::stop, worker, reason);
    }
  }

  std::string_view drain(const Worker& worker, std::string_view reason) {
    if (const auto why = why_held(worker); !why.empty()) return why;
    if (worker.refusal && !reached_in_step(worker.refusals.until)) return worker.refusal->why;
    if (admitted_ != &worker && may_call(worker)) pass_.act(Verb::drain, worker, reason);
    return "draining";
  }

  // Empty unless work could still reach the worker, whatever a drain does.
  std::string_view why_held(const Worker& worker) {
    if (may_be_a_stranger(worker)) return "held, because it may have joined under another name";
    const Drain drain = pass_.observation.drain;
    if (drain == Drain::closes || drain == Drain::removes_and_bars || no_work_can_reach(pass_, worker))
      return {};
    if (worker.joined()) return drain == Drain::impossible ? "held, because it cannot be drained" : "";
    return is_about_to_join(worker) ? "leaves once it has joined, and so can be drained" : "";
  }

  bool is_about_to_join(const Worker& worker) {
    // One that was found running may as well have left already.
    if (worker.adopted && pass_.scaler_of(worker).stops_at_once && pass_.observation.demand.empty())
      return false;
    return worker.phase == Phase::boot && worker.state != WorkerState::stopping && !worker.lost &&
           !worker.stalled && worker.launch != Launch::failed && !pass_.read_since(worker.boot_deadline());
  }

  bool reached_in_step(Instant time) {
    return pass_.reached(next_multiple(time, std::max<Duration>(fresh, pass_.observation.heartbeat / 3)));
  }

  std::string_view stop_at_once(const Worker& worker, std::string_view reason) {
    if (may_call(worker)) pass_.act(Verb::stop, worker, reason);
    return "stopping";
  }

  bool may_call(const Worker& worker) { return !worker.calling && pass_.reached(worker.retry.until); }

  bool may_be_a_stranger(const Worker& worker) {
    const bool may_be = worker.phase == Phase::boot && worker.member == nullptr && !worker.lost &&
                        worker.launch != Launch::failed &&
                        pass_.fleet.stranger_working_since() > worker.requested_at;
    stranger_ = stranger_ || may_be;
    return may_be;
  }

  bool can_move_results(const Worker& worker) {
    return pass_.observation.drain_removes() && has_heir_ && pass_.reached(worker.refusals.until);
  }

  [[nodiscard]] std::string_view why_results_stay(const Worker& worker) const {
    if (!pass_.observation.drain_removes()) return "holds results that cannot be moved";
    return worker.refusals.holds(pass_.now) ? std::string_view(worker.refusal->why)
                                            : "holds results that no other worker can take";
  }

  Pass& pass_;
  const Worker* admitted_ = nullptr;
  const Worker* last_to_leave_ = nullptr;
  std::optional<Duration> worded_grace_;
  std::string idle_for_;
  bool has_heir_ = false;
  bool stranger_ = false;
};

}  // namespace

void shepherd(Pass& pass) { Shepherd(pass).run(); }

void reopen_half_drained(Pass& pass) { Shepherd(pass).reopen_all(); }

}  // namespace ebb::plan
