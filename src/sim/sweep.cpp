#include "ebb/sim/sweep.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <span>

#include "sim/parallel.hpp"
#include "sim/search.hpp"

namespace ebb::sim {
namespace {

constexpr std::array<Duration, 10> graces{0s, 30s, 1min, 2min, 5min, 10min, 20min, 30min, 1h, 2h};
constexpr std::array<double, 12> weights{0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 2000};
// Further weights, between the two whose waits lie either side of today's.
constexpr int refinements = 4;

Trial learning(double wait_weight) { return {policy::ScaleDown{.wait_weight = wait_weight}}; }

class Sweeper {
 public:
  Sweeper(const Trace& trace, const SimulatedPool& simulated, const Setup& setup,
          std::function<void()> on_trial)
      : trace_(trace),
        simulated_(simulated),
        setup_{setup.boot, setup.exclusive},
        on_trial_(std::move(on_trial)) {}

  void run(std::span<Trial> trials) {
    for_each_at_once(trials, [this](Trial& trial) { run(trial); });
  }

 private:
  void run(Trial& trial) {
    trial.outcome = replay(trace_, trial.rule ? with_rule(simulated_, *trial.rule) : simulated_, setup_);
    const std::scoped_lock lock(reporting_);
    on_trial_();
  }

  const Trace& trace_;
  const SimulatedPool& simulated_;
  Setup setup_;
  std::function<void()> on_trial_;
  std::mutex reporting_;
};

}  // namespace

Sweep sweep(const Trace& trace, const SimulatedPool& simulated, const Setup& setup,
            const std::function<void(std::size_t, std::size_t)>& on_trial) {
  std::vector<Trial> trials;
  for (const Duration grace : graces) trials.push_back({policy::ScaleDown{grace, std::nullopt}});
  for (const double weight : weights) trials.push_back(learning(weight));
  trials.emplace_back();
  std::size_t done = 0;
  const std::size_t all = trials.size() + refinements;
  Sweeper sweeper(trace, simulated, setup, [&] { on_trial(++done, all); });
  sweeper.run(trials);

  const double todays_wait = trials.back().outcome.mean_wait_seconds;
  const auto is_as_quick = [&](const Trial& trial) { return trial.outcome.mean_wait_seconds <= todays_wait; };
  const auto first_learning = trials.begin() + graces.size();
  const auto quick = std::find_if(first_learning, trials.end(), is_as_quick);
  if (quick != first_learning && quick->learns()) {
    const double low = *std::prev(quick)->rule->wait_weight;
    const double high = *quick->rule->wait_weight;
    std::vector<Trial> between;
    for (int i = 1; i <= refinements; ++i)
      between.push_back(learning((low * (refinements + 1 - i) + high * i) / (refinements + 1)));
    sweeper.run(between);
    trials.insert(quick, between.begin(), between.end());
  }

  const auto best = std::ranges::min_element(trials, {}, [&](const Trial& trial) {
    return std::tuple(!is_as_quick(trial), trial.outcome.wasted_hours, trial.rule.has_value());
  });
  const auto index = static_cast<std::size_t>(best - trials.begin());
  return {std::move(trials), index};
}

}  // namespace ebb::sim
