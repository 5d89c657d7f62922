#include "settings.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "command_output.hpp"
#include "ebb/model/hostlist.hpp"

namespace ebb::slurm {
namespace {

constexpr int first_that_shows_cloud_nodes = 2302;

bool does_nothing(const std::string& program) { return std::filesystem::path(program).filename() == "true"; }

std::string setting_of(const Record& partition, const std::string& key) {
  return partition.contains(key) ? partition.at(key) : "";
}

// "a-[1-9],b:2,c" keeps two of the first ten up, and c.
void add_listed(std::string_view list, const std::vector<Node>& nodes, std::set<std::string>& exempt) {
  for (auto colon = list.find(':'); colon != std::string_view::npos; colon = list.find(':')) {
    const Names names = expand_hostlist(list.substr(0, colon));
    const std::set<std::string> group(names.begin(), names.end());
    const auto digits = split(list.substr(colon + 1), ',').front();
    auto left = to_integer(digits).value_or(0);
    for (const auto& node : nodes) {
      const bool is_up = !node.has("POWERED_DOWN") && !node.has("POWERING_DOWN") && !node.has("DRAIN");
      if (is_up && group.contains(node.name) && left-- > 0) exempt.insert(node.name);
    }
    list.remove_prefix(std::min(list.size(), colon + digits.size() + 2));
  }
  for (auto& name : expand_hostlist(list)) exempt.insert(std::move(name));
}

}  // namespace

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

std::string with_item(const Configuration& configuration, const std::string& key, std::string_view item) {
  Names items;
  const std::string old = configuration.get(key);
  for (const auto kept : split(old, ',')) {
    if (!kept.empty() && kept != "none" && split(kept, '=').front() != split(item, '=').front())
      items.emplace_back(kept);
  }
  items.emplace_back(item);
  return fmt::format("{}={}", key, join(items, ","));
}

std::optional<Duration> seconds_in(std::string_view value) {
  const auto seconds = to_integer(split(value, ' ').front());
  if (!seconds || *seconds < 0) return std::nullopt;
  return std::chrono::seconds(std::min<std::int64_t>(*seconds, 1LL << 32));
}

int release_of(const Configuration& configuration) { return release_in(configuration.get("SLURM_VERSION")); }

bool runs_own_programs(const Configuration& configuration) {
  return std::ranges::any_of(Names{"ResumeProgram", "SuspendProgram"}, [&](const std::string& key) {
    return !configuration.get(key).empty() && !does_nothing(configuration.get(key));
  });
}

bool has_suspend_time(const Configuration& configuration) {
  return seconds_in(configuration.get("SuspendTime")) ||
         std::ranges::any_of(configuration.partitions, [](const auto& partition) {
           return seconds_in(setting_of(partition.second, "SuspendTime")).has_value();
         });
}

bool hides_cloud_nodes(const Configuration& configuration) {
  return release_of(configuration) < first_that_shows_cloud_nodes &&
         !lists(configuration, "PrivateData", "cloud");
}

Names missing_power_lines(const Configuration& configuration) {
  Names missing;
  for (const std::string key : {"ResumeProgram", "SuspendProgram"}) {
    if (!does_nothing(configuration.get(key))) missing.push_back(key + "=/bin/true");
  }
  if (missing.empty() && has_suspend_time(configuration)) return missing;
  for (const std::string line : {"SuspendTime=31536000", "ResumeTimeout=65000", "SuspendTimeout=65000",
                                 "ResumeRate=0", "SuspendRate=0"}) {
    const auto sides = split(line, '=');
    if (split(configuration.get(std::string(sides[0])), ' ').front() != sides[1]) missing.push_back(line);
  }
  return missing;
}

std::set<std::string> exempt_nodes(const Configuration& configuration, const std::vector<Node>& nodes) {
  std::set<std::string> exempt;
  add_listed(configuration.get("SuspendExcNodes"), nodes, exempt);
  const std::string listed_partitions = configuration.get("SuspendExcParts");
  const auto parts = split(listed_partitions, ',');
  Names partitions(parts.begin(), parts.end());
  for (const auto& [name, partition] : configuration.partitions) {
    if (setting_of(partition, "SuspendTime") == "INFINITE") partitions.push_back(name);
  }
  for (const auto& node : nodes) {
    if (std::ranges::find_first_of(node.partitions, partitions) != node.partitions.end())
      exempt.insert(node.name);
  }
  return exempt;
}

}  // namespace ebb::slurm
