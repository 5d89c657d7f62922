#include "ebb/sim/replay.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ebb/engine/engine.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"
#include "fit.hpp"
#include "meter.hpp"

namespace ebb::sim {
namespace {

namespace effect = engine::effect;
namespace event = engine::event;

// After the last job, workers beyond `min` and `spare` are paid for until they stop, but no longer than this.
constexpr Duration longest_tail = 24h;
// By then a month's budget has been renewed, and each window of the schedule has opened.
constexpr Duration longest_standstill = 24h * 40;
constexpr Duration longest_replay = 24h * 365 * 140;
constexpr std::size_t jobs_between_reports = 4096;

class Replay {
 public:
  Replay(const Trace& trace, const SimulatedPool& simulated, const Setup& setup)
      : trace_(trace),
        simulated_(simulated),
        setup_(setup),
        start_{{}, WallTime(jobs_.empty() ? 0ms : jobs_.front().submitted * 1ms)},
        scheduler_(kinds_of(simulated), capacity_of(simulated),
                   simulated.binds_at_submit ? Binding::to_booting : Binding::to_ready),
        meter_(simulated, start_) {
    for (const auto& kind : scheduler_.kinds())
      largest_ = std::max(largest_, static_cast<double>(kind.size.millicores));
  }

  Outcome run() && {
    open_engine();
    for (Instant next = now_; next != never; next = next_event()) {
      if (next > Instant{} + longest_replay)
        throw Failure("the jobs would take this pool more than a century");
      meter_.run_until(next, scheduler_.use(),
                       static_cast<double>(scheduler_.waiting_millicores()) / largest_);
      now_ = next;
      const bool has_news = now_ == Instant{} || next_change() <= now_;
      finish_boots();
      submit_jobs();
      if (scheduler_.advance(now_)) moved_at_ = now_;
      if (has_news || moved_at_ == now_) send({simulated_.pool.name, event::Changed{}});
      run_engine_until_settled();
    }
    for (const auto& [name, node] : scheduler_.nodes()) meter_.stopped(*node->member.kind, node->added_at);
    return summarize(std::move(meter_).read());
  }

 private:
  [[nodiscard]] Instant next_submit() const {
    return submitted_ < jobs_.size() ? start_.instant_of(WallTime(jobs_[submitted_].submitted * 1ms)) : never;
  }

  // Of the scheduler's own.
  [[nodiscard]] Instant next_change() const {
    return std::min(
        {next_submit(), scheduler_.next_end(), booting_.empty() ? never : booting_.front().first});
  }

  [[nodiscard]] Instant next_event() const {
    const Instant next = std::min(next_change(), wake_at_);
    if (std::min(next_submit(), scheduler_.next_end()) != never) return next;
    if (scheduler_.waiting_jobs() > 0) return next <= moved_at_ + longest_standstill ? next : never;
    const policy::Limits limits = policy::limits_at(simulated_.pool, start_.wall_of(now_));
    return meter_.workers() > std::max(limits.min, limits.spare) && now_ < moved_at_ + longest_tail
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
      if (const auto request = request_of(job, trace_, simulated_, scheduler_.kinds(), setup_.exclusive)) {
        scheduler_.submit(*request, job.length * 1ms, now_);
      } else {
        ++too_large_;
      }
      moved_at_ = now_;
      if (setup_.on_progress && submitted_ % jobs_between_reports == 0) setup_.on_progress(submitted_);
    }
  }

  void open_engine() {
    const auto pool = std::make_shared<policy::Pool>(simulated_.pool);
    send({"", event::Configure{"sim", simulated_.overall_budget, simulated_.timezone, {{pool, {}}}}});
    send({"", event::Counted{{}, now_}});
    for (std::size_t i = 0; i < pool->shapes.size(); ++i)
      send({pool->name,
            event::Priced{pool->shapes[i].name, std::make_shared<cost::History>(simulated_.prices[i])}});
  }

  // Every call succeeds at once.
  void send(engine::Event event) {
    for (auto& each : engine_.handle(std::move(event), {now_, start_.wall_of(now_)})) {
      if (const auto* wake = std::get_if<effect::Wake>(&each.what)) wake_at_ = wake->at;
      if (const auto* read = std::get_if<effect::Read>(&each.what)) read_ = read->id;
      if (auto* call = std::get_if<effect::Call>(&each.what)) calls_.push_back(std::move(*call));
    }
  }

  void run_engine_until_settled() {
    const std::string& pool = simulated_.pool.name;
    for (;;) {
      if (!calls_.empty()) {
        for (auto& call : std::exchange(calls_, {})) carry_out(std::move(call));
        // A job takes the nodes that have just been started for it.
        if (simulated_.binds_at_submit && std::exchange(has_started_, false) && scheduler_.advance(now_)) {
          moved_at_ = now_;
          send({pool, event::Changed{}});
        }
      } else if (read_ != 0) {
        if (std::exchange(has_admitted_, false) && scheduler_.advance(now_)) moved_at_ = now_;
        send({pool, event::Polled{std::exchange(read_, 0), scheduler_.observe(now_, true)}});
      } else if (wake_at_ <= now_) {
        wake_at_ = never;
        send({pool, event::Tick{}});
      } else {
        return;
      }
    }
  }

  void carry_out(effect::Call call) {
    if (setup_.on_call) setup_.on_call(start_.wall_of(now_), call);
    if (call.verb == Verb::start) {
      start(std::move(call));
      return;
    }
    has_admitted_ = has_admitted_ || call.verb == Verb::admit;
    for (const auto& name : call.workers) change_node(call.verb, *scheduler_.find(name));
    send({simulated_.pool.name, event::Answered{call.id, call.verb, std::move(call.workers)}});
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

  void start(effect::Call call) {
    const auto shape = static_cast<std::size_t>(simulated_.pool.find_shape(call.shape->name) -
                                                simulated_.pool.shapes.data());
    event::Launched launched{call.id, {}};
    launched.results.reserve(call.workers.size());
    for (const auto& name : call.workers) {
      scheduler_.add(name, shape, Gate::open, now_);
      meter_.started(shape);
      launched.results.push_back({name});
    }
    has_started_ = true;
    booting_.emplace_back(now_ + setup_.boot, std::move(call.workers));
    send({simulated_.pool.name, std::move(launched)});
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

  const Trace& trace_;
  const std::vector<Job>& jobs_ = trace_.jobs;
  const SimulatedPool& simulated_;
  const Setup& setup_;
  Moment start_;
  engine::Engine engine_{{engine::Mode::replay}};
  Scheduler scheduler_;
  Meter meter_;
  std::deque<std::pair<Instant, Names>> booting_;
  double largest_ = 0;
  Instant now_{};
  // What the engine has asked for.
  Instant wake_at_ = never;
  engine::CallId read_ = 0;
  std::vector<effect::Call> calls_;
  // What the scheduler has yet to act on.
  bool has_started_ = false;
  bool has_admitted_ = false;
  Instant moved_at_{};  // when a job last came, started or ended
  std::size_t submitted_ = 0;
  std::int64_t too_large_ = 0;
};

}  // namespace

Outcome replay(const Trace& trace, const SimulatedPool& simulated, const Setup& setup) {
  for (const auto& shape : simulated.pool.shapes) {
    if (setup.boot <= shape.scale_up.boot_timeout) continue;
    throw Failure("no worker would ever join: a boot of {} is longer than the boot_timeout of shape {}, {}",
                  format_duration(setup.boot), shape.name, format_duration(shape.scale_up.boot_timeout));
  }
  return Replay(trace, simulated, setup).run();
}

}  // namespace ebb::sim
