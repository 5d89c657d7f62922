#include "check.hpp"

#include <fmt/core.h>

#include "ebb/model/units.hpp"
#include "ebb/slurm/command_output.hpp"

namespace ebb::probes::slurm {
namespace {

bool lists(const Configuration& configuration, const std::string& key, std::string_view item) {
  return contains(lower(configuration.get(key)), item);
}

std::optional<std::int64_t> parameter_in(const Configuration& configuration, const std::string& key,
                                         std::string_view name) {
  const std::string parameters = lower(configuration.get(key));
  for (const auto parameter : split(parameters, ',')) {
    const auto sides = split(parameter, '=');
    if (sides.front() == name) return to_integer(sides.back());
  }
  return std::nullopt;
}

std::optional<std::int64_t> scheduler_parameter(const Configuration& configuration, std::string_view name) {
  return parameter_in(configuration, "SchedulerParameters", name);
}

// A line of slurm.conf with one more item in its list, or another value for one.
std::string with_item(const Configuration& configuration, const std::string& key, std::string_view item) {
  Names items;
  const std::string old = configuration.get(key);
  for (const auto kept : split(old, ',')) {
    if (!kept.empty() && split(kept, '=').front() != split(item, '=').front()) items.emplace_back(kept);
  }
  items.emplace_back(item);
  return fmt::format("{}={}", key, join(items, ","));
}

}  // namespace

pool::Findings check_configuration(const Configuration& configuration, bool power_saving,
                                   std::int64_t nodes_at_most) {
  if (configuration.assumed)
    return {{Level::warning,
             "ebb cannot read slurm.conf through slurmrestd; check it with a policy that has no `url`"}};
  pool::Findings findings;
  const auto add = [&](Level level, std::string_view trouble, std::string_view line) {
    findings.push_back({level, fmt::format("{}; in slurm.conf, write: {}", trouble, line)});
  };
  constexpr std::int64_t busiest_rate = 20;  // requests a second
  if (lists(configuration, "SlurmctldParameters", "rl_enable") &&
      parameter_in(configuration, "SlurmctldParameters", "rl_refill_rate") < busiest_rate) {
    add(Level::warning, "unless ebb runs as SlurmUser, the limit on requests will slow it down",
        with_item(configuration, "SlurmctldParameters", fmt::format("rl_refill_rate={}", busiest_rate)));
  }
  if (power_saving) {
    if (release_in(configuration.get("SLURM_VERSION")) < 2302 &&
        !lists(configuration, "PrivateData", "cloud")) {
      add(Level::warning, "this release hides cloud nodes that are powered down", "PrivateData=cloud");
    }
    if (configuration.get("SuspendProgram").empty()) {
      add(Level::error, "power_saving is set, but Slurm's own is off",
          "ResumeProgram, SuspendProgram and SuspendTime=3600");
    } else if (configuration.get("SuspendTime") == "INFINITE") {
      add(Level::warning, "unless a partition or node sets SuspendTime, Slurm's power saving is off",
          "SuspendTime=3600");
    }
    return findings;
  }
  if (to_integer(configuration.get("MaxNodeCount")).value_or(0) < nodes_at_most) {
    add(Level::error, "there is no room for the dynamic nodes and their placeholders",
        fmt::format("MaxNodeCount={}", nodes_at_most));
  }
  if (lists(configuration, "SchedulerParameters", "extra_constraints")) {
    add(Level::error, "Slurm would refuse the mark that ebb writes in a node's Extra field",
        "SchedulerParameters without extra_constraints");
  }
  if (configuration.get("ReturnToService") != "2") {
    add(Level::error, "a node that ebb starts would stay down", "ReturnToService=2");
  }
  if (!configuration.get("SuspendProgram").empty() || !configuration.get("ResumeProgram").empty()) {
    add(Level::error, "Slurm's own power saving would start and stop the same nodes",
        "no SuspendProgram, ResumeProgram or SuspendTime line, and no State=CLOUD; or set power_saving: "
        "true");
  }
  if (configuration.get("SlurmdTimeout").starts_with("0")) {
    add(Level::error, "Slurm would never notice that a node is gone", "SlurmdTimeout=300");
  }
  if (scheduler_parameter(configuration, "batch_sched_delay") != 0) {
    add(Level::warning, "a job may wait 3s more on a node that is ready",
        with_item(configuration, "SchedulerParameters", "batch_sched_delay=0"));
  }
  constexpr std::int64_t flat_tree = 65533;
  if (to_integer(configuration.get("TreeWidth")).value_or(0) < flat_tree) {
    add(Level::warning, "if a start command prints addresses, nodes could not pass messages on to each other",
        fmt::format("TreeWidth={}", flat_tree));
  }
  return findings;
}

pool::Finding check_clock(const Activity& activity, WallTime now) {
  const Duration skew = WallTime(std::chrono::seconds(activity.clock)) + 500ms - now;
  if (std::chrono::abs(skew) < 2s)
    return {Level::info, "no clock skew: the controller's clock agrees with this one"};
  return {
      Level::warning,
      fmt::format("clock skew: the controller is {} {} this machine, so jobs get their nodes that much {}",
                  format_duration(std::chrono::abs(skew)), skew > 0s ? "ahead of" : "behind",
                  skew > 0s ? "late" : "early")};
}

Duration placement_time(const Configuration& configuration) {
  const bool backfills = configuration.get("SchedulerType") == "sched/backfill";
  const auto seconds = backfills ? scheduler_parameter(configuration, "bf_interval").value_or(30)
                                 : scheduler_parameter(configuration, "sched_interval").value_or(60);
  return std::chrono::seconds(std::clamp<std::int64_t>(seconds, 1, 3600)) + 10s;
}

}  // namespace ebb::probes::slurm
