#include "cli/replays.hpp"

#include "cli/plot.hpp"
#include "ebb/model/units.hpp"

namespace ebb::cli {
namespace {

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

}  // namespace

Progress::~Progress() {
  if (has_shown_ && is_terminal_) std::fputs("\r\033[K", stderr);
}

void Progress::show(double share, std::string_view words) {
  constexpr int width = 30;
  if (io::now() < next_at_) return;
  if (is_terminal_)
    fmt::print(stderr, "[{:{}}] {}\r", std::string(static_cast<std::size_t>(share * width), '#'), width,
               words);
  else
    fmt::print(stderr, "{}\n", words);
  next_at_ = io::now() + (is_terminal_ ? 200ms : 5000ms);
  has_shown_ = true;
}

void Progress::show(std::size_t done, std::size_t all, std::string_view noun) {
  show(static_cast<double>(done) / static_cast<double>(all), fmt::format("{} of {} {}", done, all, noun));
}

ReplayInput read_replay_input(const Options& options) {
  const policy::Policy policy = policy::load(options.policy_file, backends::schema());
  ReplayInput input{
      as_bad_input("", [&] { return sim::make_simulated_pool(policy, chosen_pool(policy, options.pool)); }),
      {as_bad_input("--boot: ", [&] { return parse_duration(options.boot); }), options.exclusive},
      {}};
  if (!options.plot.empty()) check_plotter();
  input.trace = sim::is_ledger(options.trace)
                    ? sim::read_ledger(options.trace, input.simulated)
                    : sim::read_trace(options.trace, {options.columns, policy.timezone});
  require_jobs(std::ssize(input.trace.jobs), input.trace.skipped, options);
  return input;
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
          {"work_cost", outcome.split.work},
          {"unused_cost", outcome.split.unused},
          {"idle_cost", outcome.split.idle},
          {"boot_cost", outcome.split.boot},
          {"starts", outcome.starts},
          {"peak_workers", outcome.peak_workers}};
}

std::string seconds(double number) { return fmt::format("{:.1f}s", number); }

std::string yaml_of(const policy::ScaleDown& rule) {
  if (rule.wait_weight)
    return fmt::format("scale_down: {{grace: auto, wait_weight: {:g}}}", *rule.wait_weight);
  return fmt::format("scale_down: {{grace: {}}}", format_duration(rule.grace));
}

}  // namespace ebb::cli
