#include "runs.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ebb/model/hostlist.hpp"

namespace ebb::slurm {
namespace {

using Sizes = std::unordered_map<std::string_view, const Resources*>;

// Slurm does not say how a job is spread, so it has the same share of each of its nodes.
std::int64_t share_of(const Job& job, const Names& nodes, const Sizes& sizes) {
  Resources all;
  for (const auto& node : nodes) {
    if (const auto size = sizes.find(node); size != sizes.end()) all.add(*size->second);
  }
  if (job.exclusive || all.millicores == 0) return whole_share;
  const auto count = static_cast<int>(nodes.size());
  Resources asked{.named = job.gres_per_job};
  asked.add({.named = job.gres_per_node}, count);
  asked.add({.named = job.gres_per_task}, job.tasks);
  const Resources taken{job.cpus * one_core, job.memory, {{"gpu", asked.amount("gpu")}}};
  return std::llround(std::min(1.0, taken.share_of(all)) * whole_share);
}

}  // namespace

void add_runs(const std::vector<Job>& jobs, const std::function<bool(const std::string&)>& is_ours,
              Observation& observation) {
  Sizes sizes;
  for (const auto& member : observation.members) sizes[member.name] = &observation.kinds[*member.kind].size;
  for (const auto& job : jobs) {
    // Slurm sets the start anew once the nodes are up.
    if (job.awaits_nodes() || !job.started_at) continue;
    const Names nodes = expand_hostlist(job.nodes);
    if (std::ranges::none_of(nodes, is_ours)) continue;
    Run run{job.shown_id(), job.user, job.account, *job.started_at * 1000, {}, share_of(job, nodes, sizes)};
    run.submitted = 1000 * std::clamp<std::int64_t>(job.submitted_at, 0, *job.started_at);
    // Until then, the end is only the time limit.
    if (has_ended(job.state) || job.state == "COMPLETING")
      run.ended = std::max(*job.started_at, job.ends_at.value_or(0)) * 1000;
    for (const auto& node : nodes) {
      if (is_ours(node)) observation.runs.emplace_back(node, run);
    }
  }
}

}  // namespace ebb::slurm
