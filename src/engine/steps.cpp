// Moves each worker one step along: into service, or out through a drain, a fresh read and a stop.
#include "pass.hpp"

namespace ebb::engine {
namespace {

using plan::Cause;
using plan::Reason;

// Most starts get their turn at once, and the plan that made one should not have to repeat itself for that.
constexpr Duration brief_wait = 1s;

// Chooses the step of one worker. Each function returns why the worker is alive.
class NextStep {
 public:
  NextStep(const Fleet& fleet, Pass& pass, std::size_t index)
      : fleet_(fleet),
        pass_(pass),
        worker_(*pass.workers[index]),
        verdict_(pass.plan.verdicts[index]),
        status_(pass.statuses[index]) {}

  Cause choose() {
    if (worker_.is<Gone>()) {
      if (worker_.start.awaited == 0 && await_calls()) take(Verb::forget);
      return Cause::none;
    }
    if (const auto waiver = find_waiver(fleet_, worker_)) {
      const bool was_stopping = waiver->cause() == Cause::ended && !worker_.in_service();
      if (await_calls())
        take(move::Stop{*waiver, was_stopping ? worker_.stop_reason() : Reason{waiver->cause()}});
      return Cause::stopping;
    }
    if (fleet_.blind()) return Cause::held_by_scheduler;
    if (!worker_.start.has_had_turn && worker_.is<Starting>() && !fleet_.picks_nodes())
      return while_awaiting_turn();
    if (worker_.provider->sight != Sight::known) {
      finish_what_is_half_done();
      return Cause::held_by_list;
    }
    if (worker_.presence.level == Presence::Level::omitted_twice)
      timers_.await_read(worker_.presence.decided_at);
    if (!worker_.presence.is_lost() && worker_.scheduler != fleet_.policy->probe->identity)
      return Cause::held_for_other_scheduler;
    if (!worker_.is<Stopping>() && worker_.start.launch < Launch::accepted && worker_.start.awaited == 0)
      pass_.steps.push_back({&worker_, Verb::resume_start});
    if (fleet_.picks_nodes()) admit_if_closed();
    if (fleet_.picks_nodes() && verdict_.is_going()) return while_node_leaves();
    if (verdict_.worker == pass_.plan.last_to_leave) return while_last_to_leave();
    if (!worker_.in_service()) return while_draining();
    return verdict_.is_leaving() ? while_due_to_leave() : while_staying();
  }

  // Tasks wait on a worker that is closed, and so does a shuffle. A job waits for its node to be admitted.
  void finish_what_is_half_done() {
    if (fleet_.picks_nodes()) admit_if_closed();
    if (!fleet_.observation.drain_removes() || !worker_.joined()) return;
    if (worker_.is<Ready>() && std::get<Ready>(worker_.state).may_be_closed) admit_if_closed();
    if (worker_.is<Draining>() && await_calls_and_read()) take(move::Keep{{Cause::drain_cannot_go_on}});
  }

 private:
  Cause while_awaiting_turn() {
    if ((verdict_.is_leaving() || !verdict_.is_wanted()) && timers_.await(worker_.requested_at + brief_wait))
      take(Withdraw{});
    return Cause::awaits_turn;
  }

  Cause while_staying() {
    const bool starting = worker_.is<Starting>();
    if (starting && worker_.start.has_had_turn) timers_.await_read(worker_.boot_deadline());
    if (worker_.gate() == Gate::fenced && !starting) return while_fenced();
    if (const Instant since = verdict_.worker->absent_since;
        since != never && worker_.member == nullptr && !verdict_.makes_room) {
      const bool is_over =
          timers_.await_read(since + std::max(worker_.rules->scale_down.grace, plan::brief_absence));
      return is_over ? drain({Cause::absent}) : Cause::absent;
    }
    admit_if_closed();
    if (worker_.busy()) {
      status_.may_rest = needs_no_care();
      return starting && worker_.is_awaited() ? Cause::starting_for_work : Cause::busy;
    }
    if (verdict_.claimed) return starting ? Cause::starting_for_work : Cause::idle_and_claimed;
    if (verdict_.makes_room) return drain({Cause::makes_room});
    status_.until = verdict_.kept_until;
    if (verdict_.kept != Cause::none) return verdict_.kept;
    if (worker_.holds_results() && !await_taker_of_results()) return why_results_stay();

    if (verdict_.has_no_use && timers_.await(worker_.requested_at + worker_.minimum))
      return drain({Cause::no_use_ahead});
    // A forecast has had its say, so only time that is paid for anyway is left.
    const policy::ScaleDown& rules = worker_.rules->scale_down;
    status_.until = rules.wait_weight ? worker_.requested_at + worker_.minimum
                                      : pass_.situation.idle_since(*verdict_.worker) + rules.grace;
    if (!timers_.await(status_.until)) return starting ? Cause::starting_unneeded : Cause::idle;
    return drain(starting ? Reason{Cause::unneeded} : why_too_idle());
  }

  [[nodiscard]] bool needs_no_care() const {
    return !fleet_.picks_nodes() && worker_.is<Ready>() && worker_.joined() && worker_.gate() <= Gate::open &&
           worker_.member->free.millicores <= 0 && !worker_.holds_results() &&
           worker_.start.launch == Launch::accepted && worker_.presence.level == Presence::Level::present;
  }

  [[nodiscard]] Reason why_too_idle() const {
    if (!worker_.rules->scale_down.wait_weight)
      return {Cause::idle_too_long, 0, worker_.rules->scale_down.grace};
    const double rate = pass_.plan.forecasts[pass_.situation.index_of(worker_.rules)].value().reserve.forgone;
    return rate > 0 ? Reason{Cause::work_too_rare, 0, forecast::interval_of(rate)}
                    : Reason{Cause::no_work_expected};
  }

  Cause while_fenced() {
    if (worker_.member->exemption == Exemption::maintenance) return Cause::maintenance;
    const auto& limit = worker_.rules->scale_down.drained;
    if (!limit || !worker_.started_by_us || worker_.busy()) return Cause::fenced;
    status_.until = pass_.situation.idle_since(*verdict_.worker) + *limit;
    return timers_.await(status_.until) ? drain({Cause::fenced_too_long, 0, *limit}) : Cause::fenced;
  }

  Cause while_due_to_leave() {
    if (worker_.gate() == Gate::none && worker_.busy()) return Cause::leaves_when_idle;
    const bool must_stay = worker_.holds_results() && !await_taker_of_results();
    // It may as well work while it waits.
    if (must_stay || timers_.now < worker_.refused_until()) admit_if_closed();
    return must_stay ? why_results_stay() : drain(why_leaving());
  }

  Cause while_last_to_leave() {
    if (!worker_.is<Draining>())
      admit_if_closed();
    else if (await_calls())
      take(move::Keep{{Cause::takes_results}});
    return Cause::leaves_last;
  }

  // Or stopping, after a stop that failed.
  Cause while_draining() {
    const auto* draining = std::get_if<Draining>(&worker_.state);
    const Cause state = draining != nullptr ? Cause::draining : Cause::stopping;
    if (!await_calls_and_read()) return state;
    if (draining != nullptr) {
      const bool cannot_finish = worker_.gate() == Gate::none &&
                                 (worker_.busy() || (worker_.holds_results() && draining->has_taken_hold));
      if (cannot_finish || (worker_.busy() && !verdict_.is_leaving())) {
        take(move::Keep{{Cause::work_landed}});
        return Cause::busy;
      }
    }
    if (const Cause hold = await_end_of_hold(); hold != Cause::none) return hold;
    if (stop_if_idle(worker_.stop_reason())) return state;
    const bool has_yet_to_leave = fleet_.observation.drain_removes() && worker_.joined();
    if ((draining != nullptr && !draining->has_taken_hold) ||
        (worker_.gate() == Gate::open && !has_yet_to_leave)) {
      take(move::Drain{});
      return state;
    }
    if (has_yet_to_leave && await_in_step(std::max(worker_.calls.settled_at, worker_.refused_until())))
      take(move::Drain{});
    return worker_.has_work() ? Cause::leaves_after_work : state;
  }

  // Where the scheduler picks nodes, it also says when one has been powered down.
  Cause while_node_leaves() {
    const Cause state = worker_.is<Stopping>() ? Cause::stopping : Cause::draining;
    const Reason reason = worker_.in_service() ? why_leaving() : worker_.stop_reason();
    if (!await_calls_and_read() || stop_if_idle(reason)) return state;
    if (worker_.holds_up_a_job()) {
      if (worker_.start.has_failed) return Cause::job_is_moving;
      if (worker_.start.has_had_turn) timers_.await_read(worker_.boot_deadline());
      return Cause::leaves_after_boot;
    }
    if (worker_.in_service())
      take(move::Drain{reason});
    else if ((worker_.gate() != Gate::closing || !worker_.busy()) && await_in_step(worker_.calls.settled_at))
      take(move::Drain{});
    return worker_.busy() ? Cause::leaves_after_work : state;
  }

  // Returns whether all that is left to do is the stop, which may first need a fresher read.
  bool stop_if_idle(const Reason& reason) {
    if (const auto proof = prove_idle(fleet_, worker_, timers_.now)) {
      take(move::Stop{*proof, reason});
      return true;
    }
    return looks_idle(fleet_, worker_, timers_.now) && !timers_.await_read(timers_.now);
  }

  Cause drain(Reason reason) {
    if (const Cause hold = await_end_of_hold(); hold != Cause::none) return hold;
    if (worker_.refusal && !await_in_step(worker_.refused_until())) return Cause::drain_refused;
    if (await_calls()) take(move::Drain{std::move(reason)});
    return Cause::draining;
  }

  void admit_if_closed() {
    const bool is_closed = fleet_.picks_nodes() ? worker_.is_marked_starting() && !worker_.is_past_draining()
                                                : worker_.gate() == Gate::drained;
    if (is_closed && worker_.start.launch == Launch::accepted && await_calls_and_read()) take(Verb::admit);
  }

  [[nodiscard]] Reason why_leaving() const {
    return verdict_.leaving == Cause::told ? worker_.dismissal : Reason{verdict_.leaving};
  }

  [[nodiscard]] Cause why_results_stay() const {
    if (!fleet_.observation.drain_removes()) return Cause::results_cannot_move;
    return timers_.now < worker_.refused_until() ? Cause::drain_refused : Cause::results_have_no_taker;
  }

  Cause await_end_of_hold() {
    const Cause hold = cause_to_hold(fleet_, worker_);
    if (hold == Cause::leaves_once_joined) timers_.await_read(worker_.boot_deadline());
    return hold;
  }

  bool await_taker_of_results() {
    return pass_.plan.results_have_taker && timers_.await(worker_.refused_until());
  }
  bool await_calls() {
    return !has_step_ && worker_.calls.awaited == 0 && timers_.await(worker_.calls.retry.until);
  }
  bool await_calls_and_read() { return await_calls() && timers_.await_read(worker_.calls.settled_at); }

  // Calls that are repeated wait for the next multiple of an interval, so that one serves many workers.
  bool await_in_step(Instant time) {
    const Duration interval = std::max<Duration>(freshness, fleet_.observation.heartbeat / 3);
    return time == long_ago || timers_.await(time + interval - time.time_since_epoch() % interval);
  }

  template <class What>
  void take(What what) {
    has_step_ = true;
    pass_.steps.push_back({&worker_, std::move(what)});
  }

  const Fleet& fleet_;
  Pass& pass_;
  const Worker& worker_;
  const plan::Verdict& verdict_;
  Status& status_;
  plan::Timers& timers_ = pass_.plan.timers;
  bool has_step_ = false;
};

}  // namespace

void choose_steps(const Fleet& fleet, Pass& pass) {
  pass.statuses.resize(pass.workers.size());
  for (std::size_t i = 0; i < pass.workers.size(); ++i) {
    NextStep next(fleet, pass, i);
    if (pass.situation.hold != plan::Hold::paused)
      pass.statuses[i].why = next.choose();
    else if (!fleet.blind())
      next.finish_what_is_half_done();
  }
}

}  // namespace ebb::engine
