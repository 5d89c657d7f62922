#include "sim/search.hpp"

#include <cmath>
#include <map>
#include <mutex>
#include <ranges>

#include "sim/parallel.hpp"

namespace ebb::sim {
namespace {

// Each is a line on which the wait falls as the waste grows.
constexpr std::array<Duration, 12> grace_steps{0s,    30s,   1min,  2min, 3min, 5min,
                                               10min, 15min, 30min, 1h,   2h,   6h};
constexpr std::array<double, 12> weight_steps{0.5, 1, 2, 5, 10, 20, 35, 50, 100, 200, 500, 2000};
constexpr int most_rounds = 3;
constexpr double usual_replays = 45;

SimulatedPool without_shapes(SimulatedPool pool, std::ptrdiff_t first, std::ptrdiff_t last) {
  pool.pool.shapes.erase(pool.pool.shapes.begin() + first, pool.pool.shapes.begin() + last);
  pool.prices.erase(pool.prices.begin() + first, pool.prices.begin() + last);
  return pool;
}

class Search {
 public:
  Search(const Trace& trace, const Setup& setup, Duration mean_wait, std::function<void(double)> on_progress)
      : trace_(trace),
        setup_{setup.boot, setup.exclusive},
        wait_(to_seconds(mean_wait)),
        on_progress_(std::move(on_progress)) {}

  Choice run(const SimulatedPool& pool) {
    Choice best = best_rule(pool);
    // Small shapes waste fewer cores, and large ones make fewer jobs wait, so a rule is found for each set
    // anew.
    for (int round = 0; round < most_rounds && best.pool.pool.shapes.size() > 1; ++round) {
      const Choice rival = best_rule(most_promising_subset(best));
      if (rank(rival) >= rank(best)) break;
      best = rival;
    }
    return best;
  }

 private:
  // Lower is better.
  [[nodiscard]] std::tuple<std::int64_t, double, double> rank(const Choice& choice) const {
    const Outcome& outcome = choice.outcome;
    return {-outcome.jobs, std::max(outcome.mean_wait_seconds, wait_), outcome.cost};
  }

  Choice replayed(SimulatedPool pool) {
    Choice choice{std::move(pool)};
    choice.outcome = replay(trace_, choice.pool, setup_);
    const std::scoped_lock lock(mutex_);
    on_progress_(-std::expm1(-2 * ++replays_ / usual_replays));
    return choice;
  }

  // Bisects for the first step that is quick enough, and also tries one further, which may save boots.
  Choice best_on_line(const SimulatedPool& pool, bool learns) {
    std::map<std::size_t, Choice> tried;
    const auto is_quick = [&](std::size_t step) {
      const auto rule = learns ? policy::ScaleDown{.wait_weight = weight_steps.at(step)}
                               : policy::ScaleDown{grace_steps.at(step), std::nullopt};
      if (!tried.contains(step)) tried.emplace(step, replayed(with_rule(pool, rule)));
      return tried.at(step).outcome.mean_wait_seconds <= wait_;
    };
    const auto steps = std::views::iota(std::size_t{0}, grace_steps.size());
    const auto first = std::ranges::partition_point(steps, std::not_fn(is_quick));
    if (first != steps.end() && *first < 4) is_quick(*first + 2);
    return std::ranges::min(tried | std::views::values, {}, [&](const Choice& each) { return rank(each); });
  }

  Choice best_rule(const SimulatedPool& pool) {
    auto learnt = std::async(std::launch::async, [&] { return best_on_line(pool, true); });
    return std::ranges::min(best_on_line(pool, false), learnt.get(), {},
                            [&](const Choice& each) { return rank(each); });
  }

  // Under the same rule, without the largest shapes, the smallest, or any one. A shorter wait counts as a
  // saving, since a leaner rule can then be had.
  SimulatedPool most_promising_subset(const Choice& present) {
    const auto count = std::ssize(present.pool.pool.shapes);
    std::vector<Choice> subsets;
    for (std::ptrdiff_t i = 0; i < count; ++i) subsets.push_back({without_shapes(present.pool, i, i + 1)});
    for (std::ptrdiff_t cut = 2; cut < count; cut += 2) {
      subsets.push_back({without_shapes(present.pool, count - cut, count)});
      subsets.push_back({without_shapes(present.pool, 0, cut)});
    }
    for_each_at_once(subsets, [&](Choice& each) { each = replayed(std::move(each.pool)); });
    const Outcome& usual = present.outcome;
    const double per_second = usual.mean_wait_seconds > wait_
                                  ? usual.cost
                                  : (usual.split.idle + usual.split.boot) / std::max(1.0, wait_);
    return std::ranges::min(subsets, {},
                            [&](const Choice& each) {
                              return std::pair(-each.outcome.jobs,
                                               each.outcome.cost +
                                                   per_second * std::max(each.outcome.mean_wait_seconds,
                                                                         usual.split.idle > 0 ? 0 : wait_));
                            })
        .pool;
  }

  const Trace& trace_;
  Setup setup_;
  double wait_;
  std::function<void(double)> on_progress_;
  std::mutex mutex_;
  int replays_ = 0;
};

}  // namespace

SimulatedPool with_rule(SimulatedPool pool, const policy::ScaleDown& rule) {
  for (auto& shape : pool.pool.shapes) shape.scale_down = rule;
  return pool;
}

Choice search(const Trace& trace, const SimulatedPool& pool, const Setup& setup, Duration mean_wait,
              const std::function<void(double)>& on_progress) {
  return Search(trace, setup, mean_wait, on_progress).run(pool);
}

}  // namespace ebb::sim
