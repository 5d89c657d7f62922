#include "meter.hpp"

namespace ebb::sim {
namespace {

constexpr std::size_t most_samples = 600;

}  // namespace

Meter::Meter(const Site& site, Moment start)
    : site_(site),
      start_(start),
      now_(start.instant),
      calendar_(site.timezone),
      by_shape_(site.prices.size()),
      next_day_(calendar_.start_of_day(millis(now_), 1)) {
  outcome_.timeline.began = start.wall;
}

void Meter::run_until(Instant time, int busy, double waiting) {
  const double hours = to_seconds(time - now_) / 3600;
  outcome_.used_hours += busy * hours;
  outcome_.wasted_hours += (workers_ - busy) * hours;
  for (std::size_t shape = 0; shape < by_shape_.size(); ++shape)
    charge(to_amount(by_shape_[shape] * site_.prices[shape].cost(millis(now_), millis(time))));
  sample(time, {static_cast<double>(workers_), busy + waiting});
  now_ = time;
  if (millis(now_) < next_day_) return;
  spent_.today = 0;
  if (calendar_.start_of_month(millis(now_)) >= next_day_) spent_.this_month = 0;
  next_day_ = calendar_.start_of_day(millis(now_), 1);
}

void Meter::charge(double amount) {
  outcome_.cost += amount;
  spent_.today += amount;
  spent_.this_month += amount;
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
  const Instant paid_until = started_at + site_.pool.shapes[shape].min_billed;
  if (paid_until <= now_) return;
  outcome_.wasted_hours += to_seconds(paid_until - now_) / 3600;
  charge(to_amount(site_.prices[shape].cost(millis(now_), millis(paid_until))));
}

double Meter::price(std::size_t shape) const {
  return per_hour(site_.prices[shape].at(millis(now_)).value_or(0));
}

std::vector<plan::Cap> Meter::caps() const {
  std::vector<plan::Cap> caps;
  for (const auto* budget : {&site_.pool.budget, &site_.overall_budget}) {
    if (*budget) plan::add_caps(**budget, "the", {rate(), spent_.today, spent_.this_month}, caps);
  }
  return caps;
}

double Meter::rate() const {
  double rate = 0;
  for (std::size_t shape = 0; shape < by_shape_.size(); ++shape) rate += by_shape_[shape] * price(shape);
  return rate;
}

void Meter::update(plan::Finances& finances) const {
  finances.prices.resize(by_shape_.size());
  for (std::size_t shape = 0; shape < by_shape_.size(); ++shape) finances.prices[shape] = price(shape);
  finances.room = plan::Finances().room;
  plan::impose(caps(), finances);
}

Instant Meter::next_change() const {
  Instant next = never;
  for (const auto& cap : caps()) {
    if (cap.is_rate()) continue;
    next = std::min(next, start_.instant_of(WallTime(next_day_ * 1ms)));
    const double left = cap.amount - cap.used;
    if (left > 0 && left < rate() * 25) next = std::min(next, now_ + from_seconds(3600 * left / rate()) + 1s);
  }
  return next;
}

Outcome Meter::read() && {
  Timeline& timeline = outcome_.timeline;
  timeline.samples.resize(
      static_cast<std::size_t>((now_ - start_.instant + timeline.step - 1ns) / timeline.step));
  return std::move(outcome_);
}

}  // namespace ebb::sim
