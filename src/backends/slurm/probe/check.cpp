#include "check.hpp"

#include <fmt/core.h>

#include "backends/slurm/client/settings.hpp"
#include "ebb/model/hostlist.hpp"
#include "ebb/model/units.hpp"

namespace ebb::slurm {
namespace {

constexpr int first_that_learns_addresses = 2311;
constexpr std::int64_t busiest_rate = 20;  // requests a second
constexpr std::int64_t flat_tree = 65533;

class Check {
 public:
  Check(const Snapshot& snapshot, const PoolNodes& pool)
      : snapshot_(snapshot), configuration_(snapshot.configuration), pool_(pool) {}

  void for_any_pool() {
    if (lists(configuration_, "SlurmctldParameters", "rl_enable") &&
        parameter_in(configuration_, "SlurmctldParameters", "rl_refill_rate") < busiest_rate) {
      add(Level::warning, "unless ebb runs as SlurmUser, the limit on requests will slow it down",
          with_item(configuration_, "SlurmctldParameters", fmt::format("rl_refill_rate={}", busiest_rate)));
    }
    if (lists(configuration_, "SchedulerParameters", "extra_constraints")) {
      add(Level::error, "Slurm would refuse the mark that ebb writes in a node's Extra field",
          "SchedulerParameters without extra_constraints");
    }
    if (parameter_in(configuration_, "SchedulerParameters", "batch_sched_delay") != 0) {
      add(Level::warning, "a job may wait 3s more for its nodes",
          with_item(configuration_, "SchedulerParameters", "batch_sched_delay=0"));
    }
    if (configuration_.get("SchedulerType") == "sched/builtin")
      add(Level::warning, "a job that needs nodes of several kinds may wait while a limit closes some",
          "SchedulerType=sched/backfill");
    const auto checks_readiness = [](const auto& scaler) { return scaler->checks_readiness; };
    const bool has_prolog = std::ranges::any_of(configuration_.settings, [](const auto& setting) {
      return setting.first.starts_with("PrologSlurmctld") && setting.second.starts_with('/');
    });
    const bool needs_prolog = std::ranges::any_of(pool_.policy().scalers, checks_readiness);
    if (!has_prolog) {
      add(needs_prolog ? Level::error : Level::warning,
          needs_prolog ? "a job could begin before its node has passed `ready`"
                       : "a job may wait 30s more once its nodes are up",
          "PrologSlurmctld=/usr/libexec/ebb/slurm-prolog");
    }
    Names exempt;
    for (const auto& name : exempt_nodes(configuration_, snapshot_.nodes)) {
      if (pool_.place_of(name).shape != nullptr) exempt.push_back(name);
    }
    if (!exempt.empty())
      findings_.push_back({Level::info, "exempt from power saving, so not stopped for being idle: " +
                                            excerpt(compress_hostlist(exempt))});
  }

  void for_own_programs() {
    if (!has_suspend_time(configuration_))
      add(Level::warning, "unless a partition sets SuspendTime, Slurm's power saving is off",
          "SuspendTime=3600");
  }

  void for_scalers() {
    expect_at_least("SuspendTime", 24h, "31536000", Level::warning,
                    "Slurm would power nodes down before ebb does");
    expect_at_least("ResumeTimeout", 12h, "65000", Level::error,
                    "Slurm would fail the jobs of a node that is slow to start");
    expect_at_least("SuspendTimeout", 12h, "65000", Level::error,
                    "Slurm could give a job to a node whose machine is still stopping");
    for (const std::string key : {"ResumeRate", "SuspendRate"}) {
      if (!configuration_.get(key).starts_with('0'))
        add(Level::warning, "Slurm would hold back nodes that ebb has room for", key + "=0");
    }
    if (configuration_.get("ReturnToService") != "2")
      add(Level::warning, "a node that registers within a second of being asked for would be set down",
          "ReturnToService=2");
    if (configuration_.get("SlurmdTimeout").starts_with("0"))
      add(Level::error, "Slurm would never notice that a node is gone", "SlurmdTimeout=300");
    if (to_integer(configuration_.get("TreeWidth")).value_or(0) < flat_tree) {
      add(Level::warning,
          "if a start command prints addresses, nodes could not pass messages on to each other",
          fmt::format("TreeWidth={}", flat_tree));
    }
  }

  void for_dynamic_nodes() {
    auto count = std::ranges::count_if(snapshot_.nodes,
                                       [&](const Node& node) { return !pool_.is_dynamic(node.name); });
    // While a shape changes, it has its old nodes and its new ones.
    for (const auto& declaration : pool_.declarations()) count += 2 * std::ssize(declaration.names);
    if (!pool_.declarations().empty() && to_integer(configuration_.get("MaxNodeCount")).value_or(0) < count)
      add(Level::error, "there is no room for the dynamic nodes", fmt::format("MaxNodeCount={}", count));
  }

  void for_unlisted_nodes(const Names& listed) {
    const std::set<std::string_view> known(listed.begin(), listed.end());
    Names orphans;
    for (const auto& node : snapshot_.nodes) {
      const bool takes_jobs =
          !node.partitions.empty() && !node.has("DRAIN") && node.state != "DOWN" && node.state != "FUTURE";
      const bool is_off = is_powered_down(node) || is_booting(node);
      if (takes_jobs && is_off && !known.contains(node.name) && !node.has("DYNAMIC_NORM") &&
          !node.has("DYNAMIC"))
        orphans.push_back(node.name);
    }
    if (orphans.empty()) return;
    findings_.push_back(
        {Level::error, fmt::format("nothing would start {}, so the jobs that Slurm puts there would wait for "
                                   "ever; list them in a shape, or drain them",
                                   excerpt(compress_hostlist(orphans)))});
  }

  void add(Level level, std::string_view trouble, std::string_view line) {
    if (!advised_.emplace(line).second) return;
    findings_.push_back({level, fmt::format("{}; in slurm.conf, write: {}", trouble, line)});
  }

  runtime::Findings take() && { return std::move(findings_); }

 private:
  // A partition's own value wins.
  void expect_at_least(const std::string& key, Duration least, const std::string& advised, Level level,
                       std::string_view trouble) {
    if (seconds_in(configuration_.get(key)).value_or(least) < least) add(level, trouble, key + "=" + advised);
    const Names ours = partitions_of(snapshot_.nodes, pool_);
    for (const auto& [name, partition] : configuration_.partitions) {
      if (contains(ours, name) && partition.contains(key) &&
          seconds_in(partition.at(key)).value_or(least) < least)
        add(level, trouble, fmt::format("no {} for the partition {}", key, name));
    }
  }

  const Snapshot& snapshot_;
  const Configuration& configuration_;
  const PoolNodes& pool_;
  runtime::Findings findings_;
  std::set<std::string> advised_;
};

}  // namespace

Names lines_to_add(const Snapshot& snapshot, const PoolNodes& pool, Operator machines) {
  const Configuration& configuration = snapshot.configuration;
  Names missing;
  if (machines == Operator::ebb) missing = missing_power_lines(configuration);
  if (machines == Operator::slurm && !runs_own_programs(configuration))
    missing = {"ResumeProgram and SuspendProgram, as power_saving is set"};
  const auto is_our_cloud_node = [&](const Node& node) {
    return node.has("CLOUD") && pool.place_of(node.name).shape != nullptr;
  };
  const bool is_dynamic = !pool.declarations().empty();
  if (hides_cloud_nodes(configuration) && (is_dynamic || !pool.missing_from(snapshot.nodes).empty() ||
                                           std::ranges::any_of(snapshot.nodes, is_our_cloud_node)))
    missing.push_back(with_item(configuration, "PrivateData", "cloud"));
  if (is_dynamic && release_of(configuration) < first_that_learns_addresses &&
      !lists(configuration, "SlurmctldParameters", "cloud_reg_addrs"))
    missing.push_back(with_item(configuration, "SlurmctldParameters", "cloud_reg_addrs"));
  return missing;
}

runtime::Findings check_configuration(const Snapshot& snapshot, const PoolNodes& pool, Operator machines,
                                      const Names& listed) {
  Check check(snapshot, pool);
  for (const auto& line : lines_to_add(snapshot, pool, machines))
    check.add(Level::error, "ebb starts and stops nothing without this", line);
  check.for_any_pool();
  check.for_dynamic_nodes();
  if (machines == Operator::slurm) {
    check.for_own_programs();
  } else {
    check.for_scalers();
    if (!runs_own_programs(snapshot.configuration)) check.for_unlisted_nodes(listed);
  }
  return std::move(check).take();
}

runtime::Finding check_clock(const Activity& activity, WallTime now) {
  const Duration skew = WallTime(std::chrono::seconds(activity.clock)) + 500ms - now;
  if (std::chrono::abs(skew) < 2s)
    return {Level::info, "no clock skew: the controller's clock agrees with this one"};
  return {
      Level::warning,
      fmt::format("clock skew: the controller is {} {} this machine, so jobs get their nodes that much {}",
                  format_duration(std::chrono::abs(skew)), skew > 0s ? "ahead of" : "behind",
                  skew > 0s ? "late" : "early")};
}

}  // namespace ebb::slurm
