#include "meter.hpp"

namespace ebb::sim {
namespace {

constexpr std::size_t most_samples = 600;

}  // namespace

Meter::Meter(const SimulatedPool& simulated, Moment start)
    : simulated_(simulated), start_(start), now_(start.instant), by_shape_(simulated.prices.size()) {
  outcome_.timeline.began = start.wall;
  outcome_.hours_at_count.resize(by_shape_.size());
}

void Meter::run_until(Instant time, const std::vector<KindUse>& use, double waiting) {
  const double hours = to_seconds(time - now_) / 3600;
  int busy = 0;
  for (std::size_t shape = 0; shape < by_shape_.size(); ++shape) {
    const int workers = by_shape_[shape];
    if (workers == 0) continue;
    const Money of_one = simulated_.prices[shape].cost(millis(now_), millis(time));
    const double price = to_amount(of_one);
    const double working = static_cast<double>(use[shape].working_millicores) /
                           static_cast<double>(simulated_.pool.shapes[shape].size.millicores);
    outcome_.cost += to_amount(workers * of_one);
    outcome_.split.work += working * price;
    outcome_.split.unused += (use[shape].busy - working) * price;
    outcome_.split.idle += (use[shape].up - use[shape].busy) * price;
    outcome_.split.boot += (workers - use[shape].up) * price;
    auto& at_count = outcome_.hours_at_count[shape];
    at_count.resize(std::max(at_count.size(), static_cast<std::size_t>(workers) + 1));
    at_count[static_cast<std::size_t>(workers)] += hours;
    busy += use[shape].busy;
  }
  outcome_.used_hours += busy * hours;
  outcome_.wasted_hours += (workers_ - busy) * hours;
  sample(time, {static_cast<double>(workers_), busy + waiting});
  now_ = time;
}

void Meter::sample(Instant time, Sample level) {
  Timeline& timeline = outcome_.timeline;
  auto& samples = timeline.samples;
  samples.resize(most_samples);
  for (; time - start_.instant > timeline.step * most_samples; timeline.step *= 2) {
    for (std::size_t i = 0; i < most_samples / 2; ++i) {
      const Sample& one = samples[2 * i];
      const Sample& other = samples[2 * i + 1];
      samples[i] = {(one.workers + other.workers) / 2, (one.demand + other.demand) / 2};
    }
    std::fill(samples.begin() + most_samples / 2, samples.end(), Sample{});
  }
  for (Instant from = now_; from < time;) {
    const auto index = (from - start_.instant) / timeline.step;
    const Instant to = std::min(time, start_.instant + (index + 1) * timeline.step);
    const double share = to_seconds(to - from) / to_seconds(timeline.step);
    samples[static_cast<std::size_t>(index)].workers += share * level.workers;
    samples[static_cast<std::size_t>(index)].demand += share * level.demand;
    from = to;
  }
}

void Meter::started(std::size_t shape) {
  ++by_shape_[shape];
  ++outcome_.starts;
  outcome_.peak_workers = std::max(outcome_.peak_workers, ++workers_);
}

void Meter::stopped(std::size_t shape, Instant started_at) {
  --by_shape_[shape];
  --workers_;
  const Instant paid_until = started_at + simulated_.pool.shapes[shape].min_billed;
  if (paid_until <= now_) return;
  outcome_.wasted_hours += to_seconds(paid_until - now_) / 3600;
  const double rest = to_amount(simulated_.prices[shape].cost(millis(now_), millis(paid_until)));
  outcome_.cost += rest;
  outcome_.split.idle += rest;
}

Outcome Meter::read() && {
  Timeline& timeline = outcome_.timeline;
  timeline.samples.resize(
      static_cast<std::size_t>((now_ - start_.instant + timeline.step - 1ns) / timeline.step));
  return std::move(outcome_);
}

}  // namespace ebb::sim
