#include <unistd.h>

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

// Says on standard error how far a long run has come.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (has_shown_ && is_terminal_) std::fputs("\r\033[K", stderr);
  }

  void show(std::size_t done, std::size_t all, std::string_view noun) {
    if (io::now() < next_at_) return;
    fmt::print(stderr, "{} of {} {}{}", done, all, noun, is_terminal_ ? "\r" : "\n");
    next_at_ = io::now() + (is_terminal_ ? 200ms : 5000ms);
    has_shown_ = true;
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool has_shown_ = false;
  Instant next_at_ = io::now() + 2s;
};

const policy::Pool& chosen_pool(const policy::Policy& policy, const std::string& name) {
  Names names;
  for (const auto& pool : policy.pools) {
    if (pool->name == name || (name.empty() && policy.pools.size() == 1)) return *pool;
    names.push_back(pool->name);
  }
  if (names.empty()) throw Failure("the policy has no pool");
  if (name.empty()) throw Failure("choose one of the pools with --pool: {}", join(names, ", "));
  throw Failure("there is no pool '{}'{}", excerpt(name), policy::suggestion(name, names));
}

template <class Step>
auto as_bad_input(std::string_view prefix, const Step& step) {
  try {
    return step();
  } catch (const Failure& failure) {
    throw daemon::BadRequest(fmt::format("{}{}", prefix, failure.what()));
  }
}

std::string describe(const sim::Skipped& skipped) {
  Names parts;
  for (const auto& [reason, count] : skipped) parts.push_back(fmt::format("{} that {}", count, reason));
  return join(parts, "; ");
}

sim::Skipped all_skipped(const sim::Trace& trace, const sim::Outcome& outcome) {
  sim::Skipped skipped = trace.skipped;
  skipped.insert(outcome.skipped.begin(), outcome.skipped.end());
  return skipped;
}

void require_jobs(std::int64_t jobs, const sim::Skipped& skipped, const Options& options) {
  if (jobs > 0) return;
  throw Failure("{}: it holds no job to replay{}", options.trace.string(),
                skipped.empty() ? "" : ", but rows that were skipped: " + describe(skipped));
}

io::Json json_of(const sim::Outcome& outcome) {
  return {{"jobs", outcome.jobs},
          {"used_hours", outcome.used_hours},
          {"wasted_hours", outcome.wasted_hours},
          {"mean_wait_seconds", outcome.mean_wait_seconds},
          {"p95_wait_seconds", outcome.p95_wait_seconds},
          {"cost", outcome.cost},
          {"starts", outcome.starts},
          {"peak_workers", outcome.peak_workers}};
}

std::string hours(double number) { return fmt::format("{:.{}f}", number, number < 100 ? 2 : 0); }
std::string seconds(double number) { return fmt::format("{:.1f}s", number); }

void print_summary(const sim::Outcome& outcome, const sim::Skipped& skipped) {
  std::vector<Names> rows{
      {"jobs", std::to_string(outcome.jobs)},
      {"used", hours(outcome.used_hours) + " worker-hours"},
      {"wasted", fmt::format("{} worker-hours, {:.1f}% of all", hours(outcome.wasted_hours),
                             100 * outcome.wasted_hours / (outcome.used_hours + outcome.wasted_hours))},
      {"wait", fmt::format("{} on average, and at most {} for 95% of jobs",
                           seconds(outcome.mean_wait_seconds), seconds(outcome.p95_wait_seconds))},
      {"workers", fmt::format("{} started, at most {} at once", outcome.starts, outcome.peak_workers)},
      {"cost", format_amount(outcome.cost)}};
  if (!skipped.empty()) rows.push_back({"rows skipped", describe(skipped)});
  fmt::print("{}", format_table(rows));
}

std::string yaml_of(const policy::ScaleDown& rule) {
  if (rule.wait_weight)
    return fmt::format("scale_down: {{grace: auto, wait_weight: {:g}}}", *rule.wait_weight);
  return fmt::format("scale_down: {{grace: {}}}", format_duration(rule.grace));
}

// What the policy as it is has, for all shapes or for its first.
policy::ScaleDown rule_of(const sim::Trial& trial, const sim::SimulatedPool& simulated) {
  return trial.rule.value_or(simulated.pool.shapes.front().scale_down);
}

io::Json json_of(const sim::Sweep& sweep, const sim::SimulatedPool& simulated) {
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
  const policy::Policy policy = policy::load(options.policy_file, backends::schema());
  const sim::SimulatedPool simulated =
      as_bad_input("", [&] { return sim::make_simulated_pool(policy, chosen_pool(policy, options.pool)); });
  sim::Setup setup{as_bad_input("--boot: ", [&] { return parse_duration(options.boot); }), options.exclusive};
  if (!options.plot.empty()) check_plotter();
  const sim::Trace trace = sim::is_ledger(options.trace)
                               ? sim::read_ledger(options.trace, simulated)
                               : sim::read_trace(options.trace, {options.columns, policy.timezone});
  require_jobs(std::ssize(trace.jobs), trace.skipped, options);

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
    io::Json json = options.sweep ? json_of(sweep, simulated) : json_of(outcome);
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
