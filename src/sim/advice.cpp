#include "ebb/sim/advice.hpp"

#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "ebb/cost/tally.hpp"
#include "ebb/model/failure.hpp"
#include "sim/parallel.hpp"
#include "sim/search.hpp"

namespace ebb::sim {
namespace {

constexpr std::size_t fewest_jobs = 3;
// A search replays its jobs dozens of times, so of more than this it takes a few stretches.
constexpr std::size_t most_jobs_searched = 6800;
constexpr std::size_t stretches = 4;

Trace part_of(const Trace& trace, std::size_t first, std::size_t last) {
  return {{std::from_range, std::span(trace.jobs).subspan(first, last - first)}, {}, trace.gpu_types};
}

// Each stretch is moved by whole days, to follow the one before.
Trace sample_of(const Trace& trace) {
  if (trace.jobs.size() <= most_jobs_searched) return trace;
  constexpr std::size_t length = most_jobs_searched / stretches;
  constexpr Millis a_day = 24 * an_hour;
  Trace sample{{}, {}, trace.gpu_types};
  for (std::size_t i = 0; i < stretches; ++i) {
    const auto jobs =
        std::span(trace.jobs).subspan(i * (trace.jobs.size() - length) / (stretches - 1), length);
    const Millis gap = i == 0 ? 0 : (jobs.front().submitted - sample.jobs.back().submitted) / a_day * a_day;
    for (const Job& job : jobs) sample.jobs.emplace_back(job).submitted -= gap;
  }
  return sample;
}

// For each doubling of the cores, with GPUs and without, the machine with the cheapest core among those that
// have the memory for nine jobs in ten. The one with most memory stays too, if the others cannot hold some
// job.
std::vector<policy::Shape> shortlist(const std::vector<policy::Shape>& on_offer, const Trace& trace) {
  std::vector<std::int64_t> needs;  // of memory, for a core
  for (const auto& job : trace.jobs) needs.push_back(job.memory / job.processors);
  std::ranges::sort(needs);
  const bool uses_gpus = std::ranges::any_of(trace.jobs, &Job::gpus);
  const auto rank = [&](const policy::Shape& shape) {
    const double cores = static_cast<double>(shape.size.millicores) / one_core;
    const bool lacks_memory = shape.size.memory > 0 && static_cast<double>(shape.size.memory) / cores <
                                                           static_cast<double>(needs[needs.size() * 9 / 10]);
    return std::pair(lacks_memory, per_hour(shape.price.value_or(0)) / (shape.gpus > 0 ? shape.gpus : cores));
  };
  std::map<std::pair<int, int>, const policy::Shape*> best;
  for (const auto& shape : on_offer) {
    if (shape.size.millicores < one_core || (shape.gpus > 0 && !uses_gpus)) continue;
    const auto doublings = [](std::int64_t number) {
      return std::bit_width(static_cast<std::uint64_t>(number));
    };
    const policy::Shape*& known =
        best[{doublings(shape.gpus), shape.gpus > 0 ? 0 : doublings(shape.size.millicores / one_core)}];
    if (known == nullptr || rank(shape) < rank(*known)) known = &shape;
  }
  std::vector<policy::Shape> shapes;
  for (const auto* shape : best | std::views::values) shapes.push_back(*shape);
  if (shapes.empty())
    throw Failure("the price list has no machine with a whole core that these jobs could use");
  const std::int64_t most_needed =
      std::ranges::max(trace.jobs | std::views::transform([](const Job& job) {
                         return job.memory / (job.nodes > 0 ? job.nodes : job.processors);
                       }));
  const auto holds = [&](const policy::Shape& shape) {
    return shape.size.memory == 0 || shape.size.memory >= most_needed;
  };
  const auto roomy = std::ranges::min(
      on_offer, {}, [&](const policy::Shape& shape) { return std::pair(!holds(shape), shape.price); });
  if (std::ranges::none_of(shapes, holds) && holds(roomy)) shapes.push_back(roomy);
  return shapes;
}

// Its limit stays the same in cores, whatever the size of the workers.
SimulatedPool with_shapes(SimulatedPool simulated, const std::vector<policy::Shape>& shapes) {
  policy::Pool& pool = simulated.pool;
  const auto cores = [](const policy::Shape& shape) { return shape.size.millicores; };
  const double scale = static_cast<double>(cores(std::ranges::max(pool.shapes, {}, cores))) /
                       static_cast<double>(cores(std::ranges::min(shapes, {}, cores)));
  pool.max = static_cast<int>(std::min(1e9, std::ceil(pool.max * scale)));
  const policy::Shape usual = pool.shapes.front();
  pool.shapes.clear();
  simulated.prices.clear();
  for (const auto& offered : shapes) {
    policy::Shape& shape = pool.shapes.emplace_back(usual);
    shape.name = offered.name;
    shape.size = offered.size;
    shape.gpus = offered.gpus;
    if (offered.gpus > 0) shape.size.named["gpu"] = offered.gpus;
    shape.price = offered.price;
    shape.max = unbounded;
    simulated.prices.emplace_back().merge({{0, offered.price.value_or(0)}});
  }
  return simulated;
}

// All the nodes that the policy lists, or else as many as were ever up at once under a plain time-out.
Outcome always_on(const Trace& trace, const SimulatedPool& simulated, const Outcome& time_out, Millis until) {
  Outcome outcome;
  for (const auto& [shape, prices, counts] :
       std::views::zip(simulated.pool.shapes, simulated.prices, time_out.hours_at_count)) {
    const auto machines =
        shape.max < unbounded ? shape.max : std::max<std::int64_t>(0, std::ssize(counts) - 1);
    outcome.cost += to_amount(machines * prices.cost(trace.jobs.front().submitted, until));
  }
  outcome.cost = std::max(outcome.cost, time_out.split.work + time_out.split.unused);
  outcome.jobs = time_out.jobs;
  outcome.split = {time_out.split.work, time_out.split.unused,
                   outcome.cost - time_out.split.work - time_out.split.unused};
  std::vector<double> waits;
  for (const auto& job : trace.jobs) {
    if (job.waited >= 0) waits.push_back(job.waited);
  }
  std::ranges::sort(waits);
  outcome.mean_wait_seconds =
      waits.empty() ? -1 : std::reduce(waits.begin(), waits.end()) / static_cast<double>(waits.size());
  outcome.p95_wait_seconds = waits.empty() ? -1 : waits[(waits.size() * 95 + 99) / 100 - 1];
  return outcome;
}

double hours_of(const Trace& trace) {
  return static_cast<double>(trace.jobs.back().submitted - trace.jobs.front().submitted) / an_hour;
}

double hours_with_at_least(const std::vector<double>& hours_at_count, int machines) {
  return std::ranges::fold_left(hours_at_count | std::views::drop(machines), 0.0, std::plus());
}

// A machine is worth buying if it would be up for a larger share of the time than it costs of the rent.
std::vector<Purchase> purchases(const Advice& advice, const Outcome& earlier, double earlier_hours,
                                double share) {
  const double hours = static_cast<double>(advice.until - advice.from) / an_hour;
  std::vector<Purchase> all;
  for (const auto& [shape, prices, before, after] :
       std::views::zip(advice.pool.pool.shapes, advice.pool.prices, earlier.hours_at_count,
                       advice.advised.hours_at_count)) {
    Purchase purchase{shape.name};
    const double price = to_amount(prices.cost(advice.from, advice.until)) / hours;
    while (hours_with_at_least(before, purchase.machines + 1) > share * earlier_hours)
      purchase.saving +=
          price * (std::min(hours, hours_with_at_least(after, ++purchase.machines)) - share * hours);
    if (purchase.machines > 0) all.push_back(purchase);
  }
  return all;
}

}  // namespace

Advice advise(const Trace& trace, const SimulatedPool& simulated, const Setup& setup,
              const Question& question) {
  if (trace.jobs.size() < fewest_jobs) throw Failure("advice needs at least {} jobs", fewest_jobs);
  const std::size_t cut = trace.jobs.size() * 2 / 3;
  const Trace earlier = sample_of(part_of(trace, 0, cut));
  const Trace later = part_of(trace, cut, trace.jobs.size());
  const SimulatedPool time_out = with_rule(simulated, {plain_time_out, std::nullopt});
  SimulatedPool offered =
      question.on_offer.empty() ? simulated : with_shapes(simulated, shortlist(question.on_offer, earlier));
  const auto is_free = [](const cost::History& prices) {
    return prices.at(cost::open_ended).value_or(0) == 0;
  };
  if (std::ranges::all_of(offered.prices, is_free))
    throw Failure("no shape has a price; give them one, or name a price list with --prices");

  Advice advice;
  advice.mean_wait =
      question.mean_wait
          ? *question.mean_wait
          : std::max(setup.boot / 2, from_seconds(replay(earlier, time_out, setup).mean_wait_seconds));
  constexpr double share_of_search = 0.8;
  const Choice choice = search(earlier, offered, setup, advice.mean_wait,
                               [&](double done) { question.on_progress(share_of_search * done); });
  advice.pool = choice.pool;
  advice.meets_wait = choice.outcome.mean_wait_seconds <= to_seconds(advice.mean_wait);
  std::vector<std::pair<const SimulatedPool*, Outcome*>> replays{
      {&advice.pool, &advice.advised}, {&simulated, &advice.present}, {&time_out, &advice.time_out}};
  for_each_at_once(replays, [&](const auto& each) { *each.second = replay(later, *each.first, setup); });
  advice.from = later.jobs.front().submitted;
  for (const auto& job : later.jobs) advice.until = std::max(advice.until, job.submitted + job.length);
  advice.always_on = always_on(later, simulated, advice.time_out, advice.until);
  if (question.buying_share)
    advice.purchases = purchases(advice, choice.outcome, hours_of(earlier), *question.buying_share);
  return advice;
}

}  // namespace ebb::sim
