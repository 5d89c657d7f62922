#include "ebb/sim/replay.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"
#include "ebb/plan/planner.hpp"
#include "fit.hpp"
#include "meter.hpp"

namespace ebb::sim {
namespace {

// After the last job, workers beyond `min` and `spare` are paid for until they stop, but no longer than this.
constexpr Duration longest_tail = 24h;
// By then a month's budget has been renewed, and each window of the schedule has opened.
constexpr Duration longest_standstill = 24h * 40;
constexpr Duration longest_replay = 24h * 365 * 140;
constexpr std::size_t jobs_between_reports = 4096;

class Replay {
 public:
  Replay(const Trace& trace, const Site& site, const Setup& setup)
      : jobs_(trace.jobs),
        site_(site),
        setup_(setup),
        start_{{}, WallTime(jobs_.empty() ? 0ms : jobs_.front().submitted * 1ms)},
        fleet_("sim", std::make_shared<policy::Pool>(site.pool), 1),
        scheduler_(kinds_of(site), capacity_of(site),
                   site.binds_at_submit ? Binding::to_booting : Binding::to_ready),
        meter_(site, start_) {
    fleet_.mute();
    for (const auto& kind : scheduler_.kinds())
      largest_ = std::max(largest_, static_cast<double>(kind.size.millicores));
  }

  Outcome run() && {
    for (Instant next = now_; next != never; next = next_event()) {
      if (next > Instant{} + longest_replay)
        throw Failure("the jobs would take this pool more than a century");
      meter_.run_until(next, scheduler_.busy_nodes(),
                       static_cast<double>(scheduler_.waiting_millicores()) / largest_);
      now_ = next;
      finish_boots();
      submit_jobs();
      if (scheduler_.advance(now_)) moved_at_ = now_;
      plan_until_settled();
    }
    for (const auto& [name, node] : scheduler_.nodes()) meter_.stopped(*node->member.kind, node->added_at);
    return summarize(std::move(meter_).read());
  }

 private:
  [[nodiscard]] Instant next_submit() const {
    return submitted_ < jobs_.size() ? start_.instant_of(WallTime(jobs_[submitted_].submitted * 1ms)) : never;
  }

  [[nodiscard]] Instant next_event() const {
    const Instant work = std::min(next_submit(), scheduler_.next_end());
    const Instant next =
        std::min({work, booting_.empty() ? never : booting_.front().first, wake_at_, meter_.next_change()});
    if (work != never) return next;
    if (scheduler_.waiting_jobs() > 0) return next <= moved_at_ + longest_standstill ? next : never;
    return meter_.workers() > reserve_ && now_ < moved_at_ + longest_tail
               ? std::min(next, moved_at_ + longest_tail)
               : never;
  }

  void finish_boots() {
    for (; !booting_.empty() && booting_.front().first <= now_; booting_.pop_front()) {
      for (const auto& name : booting_.front().second) {
        if (auto* node = scheduler_.find(name)) scheduler_.bring_up(*node);
      }
    }
  }

  void submit_jobs() {
    while (next_submit() <= now_) {
      const Job& job = jobs_[submitted_++];
      if (const auto request = request_of(job, site_, scheduler_.kinds(), setup_.exclusive)) {
        scheduler_.submit(*request, job.length * 1ms, now_);
      } else {
        ++too_large_;
      }
      moved_at_ = now_;
      if (setup_.on_progress && submitted_ % jobs_between_reports == 0) setup_.on_progress(submitted_);
    }
  }

  void plan_until_settled() {
    conditions_.wall = start_.wall_of(now_);
    for (bool again = true; again;) {
      fleet_.observe(scheduler_.observe(now_, true));
      meter_.update(conditions_.finances);
      plan::Plan plan = plan::make_plan(fleet_, conditions_, now_);
      name_new_workers(plan);
      fleet_.apply(plan, now_);
      reserve_ = std::max(plan.limits.min, plan.limits.spare);
      wake_at_ = std::max(std::min(plan.wake_at, plan.read_at), now_ + 1ms);
      // Starts and stops leave nothing to decide, unless the room that a stop makes is wanted.
      const bool lacks_room = std::ranges::any_of(plan.fates, &plan::Fate::unmet) ||
                              meter_.workers() >= plan.limits.max || reserve_ > 0 ||
                              std::isfinite(conditions_.finances.room);
      again = false;
      for (auto& action : plan.actions) {
        if (setup_.on_action) setup_.on_action(conditions_.wall, action);
        again =
            again || (action.verb == Verb::stop ? lacks_room
                                                : action.verb != Verb::start && action.verb != Verb::forget);
        carry_out(action);
      }
      again = again || (site_.binds_at_submit && !plan.start_order.empty() && scheduler_.advance(now_));
      if (again && scheduler_.advance(now_)) moved_at_ = now_;
    }
  }

  // The fleet's own names are too long for a string to hold in place, and each is copied a dozen times.
  void name_new_workers(plan::Plan& plan) {
    for (auto& action : plan.actions) {
      if (action.verb != Verb::start) continue;
      for (auto& name : action.workers) {
        if (name.empty()) name = std::to_string(++named_);
      }
    }
  }

  // Every call succeeds at once.
  void carry_out(Action& action) {
    if (action.verb == Verb::start) start(action);
    if (action.verb == Verb::start || action.verb == Verb::keep) return;
    for (const auto& name : action.workers) {
      if (action.verb != Verb::forget) change_node(action.verb, *scheduler_.find(name));
      fleet_.succeeded(action.verb, name, now_);
    }
  }

  void change_node(Verb verb, Scheduler::Node& node) {
    if (verb != Verb::stop) {
      scheduler_.set_gate(node, verb == Verb::drain ? Gate::drained : Gate::open);
      return;
    }
    if (node.jobs > 0) throw std::logic_error("a replay stopped a busy worker");
    meter_.stopped(*node.member.kind, node.added_at);
    scheduler_.remove(node);
  }

  void start(Action& action) {
    const auto shape =
        static_cast<std::size_t>(site_.pool.find_shape(action.shape) - site_.pool.shapes.data());
    for (const auto& name : action.workers) {
      scheduler_.add(name, shape, Gate::open, now_);
      meter_.started(shape);
      fleet_.launched({name}, now_);
    }
    booting_.emplace_back(now_ + setup_.boot, std::move(action.workers));
  }

  [[nodiscard]] Outcome summarize(Outcome outcome) const {
    if (too_large_ > 0) outcome.skipped["are too large for the pool"] = too_large_;
    if (scheduler_.waiting_jobs() > 0)
      outcome.skipped["never got workers within the pool's limits"] = scheduler_.waiting_jobs();
    std::vector<float> waits = scheduler_.waits();
    outcome.jobs = std::ssize(waits);
    if (waits.empty()) return outcome;
    outcome.mean_wait_seconds =
        std::accumulate(waits.begin(), waits.end(), 0.0) / static_cast<double>(waits.size());
    const auto p95 = waits.begin() + (outcome.jobs * 95 + 99) / 100 - 1;
    std::ranges::nth_element(waits, p95);
    outcome.p95_wait_seconds = *p95;
    return outcome;
  }

  const std::vector<Job>& jobs_;
  const Site& site_;
  const Setup& setup_;
  Moment start_;
  plan::Fleet fleet_;
  plan::Conditions conditions_;
  Scheduler scheduler_;
  Meter meter_;
  std::deque<std::pair<Instant, Names>> booting_;
  double largest_ = 0;
  Instant now_{};
  Instant wake_at_ = never;
  Instant moved_at_{};  // when a job last came, started or ended
  std::size_t submitted_ = 0;
  std::int64_t named_ = 0;
  std::int64_t too_large_ = 0;
  int reserve_ = 0;
};

}  // namespace

Outcome replay(const Trace& trace, const Site& site, const Setup& setup) {
  for (const auto& shape : site.pool.shapes) {
    if (setup.boot <= shape.scale_up.boot_timeout) continue;
    throw Failure("no worker would ever join: a boot of {} is longer than the boot_timeout of shape {}, {}",
                  format_duration(setup.boot), shape.name, format_duration(shape.scale_up.boot_timeout));
  }
  return Replay(trace, site, setup).run();
}

}  // namespace ebb::sim
