#include "cli/replays.hpp"
#include "commands.hpp"
#include "ebb/backends/registry.hpp"
#include "ebb/daemon/control.hpp"
#include "ebb/io/async.hpp"
#include "ebb/model/units.hpp"
#include "ebb/policy/schedule.hpp"
#include "plot.hpp"
#include "table.hpp"

namespace ebb::cli {
namespace {

std::string hours(double number) { return fmt::format("{:.{}f}", number, number < 100 ? 2 : 0); }
void print_summary(const sim::Outcome& outcome, const sim::Skipped& skipped) {
  std::vector<Names> rows{
      {"jobs", std::to_string(outcome.jobs)},
      {"used", hours(outcome.used_hours) + " worker-hours"},
      {"wasted", fmt::format("{} worker-hours, {:.1f}% of all", hours(outcome.wasted_hours),
                             100 * outcome.wasted_hours / (outcome.used_hours + outcome.wasted_hours))},
      {"wait", fmt::format("{} on average, and at most {} for 95% of jobs",
                           seconds(outcome.mean_wait_seconds), seconds(outcome.p95_wait_seconds))},
      {"workers", fmt::format("{} started, at most {} at once", outcome.starts, outcome.peak_workers)},
      {"cost", format_amount(outcome.cost)},
      {"spent on", fmt::format("work {}, unused cores of busy workers {}, idle workers {}, boots {}",
                               format_amount(outcome.split.work), format_amount(outcome.split.unused),
                               format_amount(outcome.split.idle), format_amount(outcome.split.boot))}};
  if (!skipped.empty()) rows.push_back({"rows skipped", describe(skipped)});
  fmt::print("{}", format_table(rows));
}

// What the policy as it is has, for all shapes or for its first.
policy::ScaleDown rule_of(const sim::Trial& trial, const sim::SimulatedPool& simulated) {
  return trial.rule.value_or(simulated.pool.shapes.front().scale_down);
}

io::Json json_of_sweep(const sim::Sweep& sweep, const sim::SimulatedPool& simulated) {
  io::Json json = json_of(sweep.trials.back().outcome);
  for (const auto& trial : sweep.trials) {
    const policy::ScaleDown rule = rule_of(trial, simulated);
    io::Json& row = json["sweep"].emplace_back(json_of(trial.outcome));
    row["grace"] = rule.wait_weight ? "auto" : format_duration(rule.grace);
    row["wait_weight"] = rule.wait_weight ? io::Json(*rule.wait_weight) : io::Json();
    row["current"] = !trial.rule;
  }
  json["suggestion"] = yaml_of(rule_of(sweep.trials[sweep.best], simulated));
  return json;
}

void print_sweep(const sim::Sweep& sweep, const sim::SimulatedPool& simulated) {
  const sim::Trial& today = sweep.trials.back();
  const sim::Trial& best = sweep.trials[sweep.best];
  std::vector<Names> rows{{"GRACE", "WAIT_WEIGHT", "WASTED HOURS", "MEAN WAIT", "P95 WAIT", "COST"}};
  for (const auto& trial : sweep.trials) {
    const policy::ScaleDown rule = rule_of(trial, simulated);
    const sim::Outcome& outcome = trial.outcome;
    rows.push_back({rule.wait_weight ? "auto" : format_duration(rule.grace),
                    rule.wait_weight ? fmt::format("{:g}", *rule.wait_weight) : "",
                    hours(outcome.wasted_hours), seconds(outcome.mean_wait_seconds),
                    seconds(outcome.p95_wait_seconds), format_amount(outcome.cost)});
    if (&trial == &today || &trial == &best)
      rows.back().emplace_back(&trial == &today ? "<- today's policy" : "<- suggested");
  }
  fmt::print("\n{}\n", format_table(rows));
  if (&best == &today) {
    fmt::print("# Nothing here wastes less than today's policy without a longer wait.\n");
  } else {
    fmt::print("# For pool {}: {:.0f}% less waste than today, and no longer a wait.\n", simulated.pool.name,
               100 * (1 - best.outcome.wasted_hours / today.outcome.wasted_hours));
  }
  fmt::print("{}\n", yaml_of(rule_of(best, simulated)));
}

}  // namespace

int simulate(const Options& options) {
  auto [simulated, setup, trace] = read_replay_input(options);
  sim::Sweep sweep;
  if (Progress progress; options.sweep) {
    sweep = sim::sweep(trace, simulated, setup,
                       [&](std::size_t done, std::size_t all) { progress.show(done, all, "replays"); });
  } else {
    setup.on_progress = [&](std::size_t done) { progress.show(done, trace.jobs.size(), "jobs"); };
    sweep.trials = {{std::nullopt, sim::replay(trace, simulated, setup)}};
  }
  const sim::Outcome& outcome = sweep.trials.back().outcome;
  const sim::Skipped skipped = all_skipped(trace, outcome);
  require_jobs(outcome.jobs, skipped, options);

  if (options.json) {
    io::Json json = options.sweep ? json_of_sweep(sweep, simulated) : json_of(outcome);
    json["skipped"] = skipped;
    fmt::print("{}\n", io::dump_json(json, 2));
  } else {
    print_summary(outcome, skipped);
    if (options.sweep) print_sweep(sweep, simulated);
  }
  if (!options.plot.empty() && options.sweep) plot(sweep, options.plot);
  if (!options.plot.empty() && !options.sweep) plot(outcome.timeline, options.plot);
  return 0;
}

}  // namespace ebb::cli
