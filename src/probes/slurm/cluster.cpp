#include "cluster.hpp"

#include <algorithm>
#include <unordered_set>

#include <fmt/core.h>

#include "ebb/model/hostlist.hpp"

namespace ebb::probes::slurm {
namespace {

std::unordered_set<std::string> nodes_with_jobs(const std::vector<Job>& jobs) {
  std::unordered_set<std::string> names;
  for (const auto& job : jobs) {
    if (job.pending() || has_ended(job.state)) continue;
    for (auto& name : expand_hostlist(job.nodes)) names.insert(std::move(name));
  }
  return names;
}

Names partitions_holding(const std::vector<Node>& nodes, const NodeShapes& shapes) {
  Names partitions;
  for (const auto& node : nodes) {
    if (!shapes.contains(node.name)) continue;
    std::ranges::copy_if(node.partitions, std::back_inserter(partitions),
                         [&](const std::string& partition) { return !contains(partitions, partition); });
  }
  return partitions;
}

void add_notices(const Node& node, const Marks& marks, Observation& observation) {
  if (const auto state = Marks::unknown_state(node)) {
    notice_once(observation, "state " + *state,
                fmt::format("{} has the state {}, which ebb does not know; such nodes are neither started "
                            "nor stopped",
                            node.name, excerpt(*state)));
  }
  if (marks.is_rival(node)) {
    notice_once(observation, "rivals",
                fmt::format("{} was started by another daemon or pool ({}), and is left alone", node.name,
                            excerpt(node.extra)));
  }
}

}  // namespace

void notice_once(Observation& observation, std::string key, std::string text) {
  if (std::ranges::find(observation.notices, key, &Notice::key) != observation.notices.end()) return;
  observation.notices.push_back({std::move(key), std::move(text)});
}

Cluster survey(const std::vector<Node>& nodes, const std::vector<Job>& jobs, const NodeShapes& shapes,
               const Marks& marks, Names partitions, Observation& observation) {
  Cluster cluster;
  cluster.partitions = partitions.empty() ? partitions_holding(nodes, shapes) : std::move(partitions);
  const auto working = nodes_with_jobs(jobs);
  std::unordered_map<std::string, std::size_t> kinds;
  std::size_t listed = 0;
  for (const auto& node : nodes) {
    const auto shape = shapes.find(node.name);
    const bool future = node.state == "FUTURE";
    if (future && shape == shapes.end()) continue;
    const std::string shape_name = shape == shapes.end() ? "" : shape->second;
    const auto [kind, added] = kinds.try_emplace(
        fmt::format("{} {}\n{}\n{}\n{}\n{}\n{}\n{}", marks.is_dynamic(node.name), shape_name,
                    node.size.memory, describe(node.size), join(node.features, ","),
                    join(node.partitions, ","), node.reservation, node.threads_per_core),
        kinds.size());
    if (added) {
      observation.kinds.push_back({shape_name, node.size, !future && !marks.is_dynamic(node.name)});
      cluster.traits.push_back({node.features, node.partitions, node.reservation, node.threads_per_core});
    }
    cluster.kind_of[node.name] = kind->second;
    if (shape != shapes.end()) ++listed;
    if (future) continue;
    observation.members.push_back(marks.read(node, working.contains(node.name)));
    observation.members.back().kind = kind->second;
    if (shape != shapes.end() || marks.is_dynamic(node.name)) add_notices(node, marks, observation);
  }
  if (listed < shapes.size()) {
    Names missing;
    for (const auto& [name, shape] : shapes) {
      if (!cluster.kind_of.contains(name)) missing.push_back(name);
    }
    std::ranges::sort(missing, {},
                      [](const std::string& name) { return std::pair(name.size(), std::string_view(name)); });
    observation.notices.push_back({"missing", "the policy lists nodes that Slurm does not have: " +
                                                  excerpt(compress_hostlist(missing))});
  }
  return cluster;
}

}  // namespace ebb::probes::slurm
