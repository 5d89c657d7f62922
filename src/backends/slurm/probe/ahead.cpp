#include "backends/slurm/probe/ahead.hpp"

#include <algorithm>
#include <ranges>

#include "ebb/model/hostlist.hpp"

namespace ebb::slurm {
namespace {

constexpr std::size_t runs_remembered = 5;
constexpr std::size_t names_remembered = 20'000;
constexpr std::size_t most_jobs_ahead = 100;
constexpr int longest_chain = 3;

// Of `a&b` or `a|b`. Slurm alone knows what any other constraint needs.
bool has_features(const Node& node, std::string_view constraint) {
  const auto has_all = [&](std::string_view part) {
    return std::ranges::all_of(split(part, '&'),
                               [&](std::string_view feature) { return contains(node.features, feature); });
  };
  return constraint.empty() || std::ranges::any_of(split(constraint, '|'), has_all);
}

Resources need_on_a_node(const Job& job) {
  Resources need{(job.cpus + job.min_nodes - 1) / job.min_nodes * one_core, job.memory / job.min_nodes,
                 job.gres_per_node};
  for (const auto& [name, amount] : job.gres_per_job) need.named[name] += amount / job.min_nodes;
  for (const auto& [name, amount] : job.gres_per_task) need.named[name] += amount * job.tasks / job.min_nodes;
  return need;
}

class Guesser {
 public:
  Guesser(const Snapshot& snapshot, const RunTimes& times) : snapshot_(snapshot), times_(times) {
    for (const auto* list : {&snapshot.queue.placed(), &snapshot.queue.blocked()}) {
      for (const auto& job : *list) by_id_.emplace(job.array_tasks.empty() ? job.id : job.array_id, &job);
    }
  }

  // When the job should be able to begin.
  [[nodiscard]] std::optional<JobAhead> release_of(const Job& job, int depth = 0) const {
    if (job.priority == 0 || depth > longest_chain || !job.heterogeneous_id.empty()) return std::nullopt;
    if (job.dependency.empty())
      return job.eligible_at ? std::optional(JobAhead{"", instant_of(*job.eligible_at)}) : std::nullopt;
    JobAhead ahead{"", long_ago};
    // As in "afterok:12(unfulfilled),afterany:13_*(unfulfilled)".
    for (const auto condition : split(job.dependency, ',')) {
      const bool awaits_end = condition.starts_with("afterok:") || condition.starts_with("afterany:");
      if (!awaits_end || !condition.ends_with("(unfulfilled)") || condition.contains('?'))
        return std::nullopt;
      const auto id = condition.substr(condition.find(':') + 1);
      const auto [first, last] = by_id_.equal_range(id.substr(0, id.find_first_of("_(")));
      if (first == last) return std::nullopt;
      for (const Job* earlier : std::ranges::subrange(first, last) | std::views::values) {
        if (!wait_for(*earlier, ahead, depth)) return std::nullopt;
      }
    }
    // All have ended, and Slurm is about to see that.
    if (ahead.at == long_ago) ahead.at = snapshot_.now.instant;
    return ahead;
  }

 private:
  [[nodiscard]] Instant instant_of(std::int64_t seconds) const {
    return snapshot_.now.instant_of(
        WallTime(std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, 1LL << 32))));
  }

  bool wait_for(const Job& earlier, JobAhead& ahead, int depth) const {
    const auto length = times_.expected_of(earlier);
    if (has_ended(earlier.state) || earlier.state == "COMPLETING") {
      ahead.at = std::max(ahead.at, instant_of(earlier.ends_at.value_or(0)));
      ahead.freed.append_range(expand_hostlist(earlier.nodes));
      return true;
    }
    auto start = earlier.pending() ? release_of(earlier, depth + 1)
                                   : JobAhead{"", instant_of(earlier.started_at.value_or(0))};
    if (!length || !start) return false;
    ahead.at = std::max(ahead.at, start->at + *length);
    ahead.doubt = std::max(ahead.doubt, start->doubt + *length / 10);
    ahead.boots_first = std::max(ahead.boots_first, earlier.awaits_nodes() ? 1 : start->boots_first);
    ahead.freed.append_range(earlier.pending() ? start->freed : expand_hostlist(earlier.nodes));
    return true;
  }

  const Snapshot& snapshot_;
  const RunTimes& times_;
  std::multimap<std::string_view, const Job*> by_id_;
};

}  // namespace

void RunTimes::learn(const std::vector<Job>& jobs) {
  std::vector<const Job*> completed;
  for (const auto& job : jobs) {
    if (job.state == "COMPLETED" && job.started_at && job.ends_at >= job.started_at)
      completed.push_back(&job);
  }
  const auto order = [](const Job* job) { return std::pair(job->ends_at.value_or(0), job->id); };
  std::ranges::sort(completed, {}, order);
  for (const Job* job : completed) {
    Runs& runs = runs_[{job->user, digest(job->name, 12)}];
    if (order(job) <= runs.latest) continue;
    runs.latest = order(job);
    runs.seconds.push_back(std::min<std::int64_t>(runs.latest.first - job->started_at.value_or(0), 1 << 30));
    if (runs.seconds.size() > runs_remembered) runs.seconds.pop_front();
  }
  if (runs_.size() <= names_remembered) return;
  std::vector<std::int64_t> ends;
  for (const auto& [key, runs] : runs_) ends.push_back(runs.latest.first);
  std::ranges::sort(ends);
  std::erase_if(runs_, [&](const auto& entry) { return entry.second.latest.first <= ends[ends.size() / 2]; });
}

std::optional<Duration> RunTimes::expected_of(const Job& job) const {
  const auto found = runs_.find({job.user, digest(job.name, 12)});
  if (found == runs_.end() || found->second.seconds.empty()) return std::nullopt;
  std::vector sorted(std::from_range, found->second.seconds);
  std::ranges::sort(sorted);
  return std::chrono::seconds(sorted[(sorted.size() - 1) / 2]);
}

void add_jobs_ahead(const Snapshot& snapshot, const RunTimes& times, Observation& observation) {
  if (snapshot.queue.blocked().empty()) return;
  const Guesser guesser(snapshot, times);
  std::vector<std::pair<JobAhead, const Job*>> expected;
  for (const auto& job : snapshot.queue.blocked()) {
    auto ahead = guesser.release_of(job);
    // One whose time has passed is held back by something else.
    if (ahead && (!job.dependency.empty() || ahead->at > snapshot.now.instant))
      expected.emplace_back(std::move(*ahead), &job);
  }
  std::ranges::stable_sort(expected, {}, [](const auto& entry) { return entry.first.at; });

  std::vector<const Node*> samples(observation.kinds.size());
  auto nodes = snapshot.nodes | std::views::filter([](const Node& node) { return node.state != "FUTURE"; });
  for (const auto& [node, member] : std::views::zip(nodes, observation.members))
    samples[member.kind.value()] = &node;
  for (auto& [ahead, job] : expected | std::views::take(most_jobs_ahead)) {
    ahead.id = "job " + job->id;
    ahead.nodes = job->min_nodes;
    ahead.on_a_node = {need_on_a_node(*job), job->exclusive};
    ahead.named = expand_hostlist(job->required_nodes);
    ahead.submitter = {job->user, job->account};
    for (const Node* node : samples) {
      ahead.kinds.push_back(std::ranges::find_first_of(node->partitions, job->partitions) !=
                                node->partitions.end() &&
                            has_features(*node, job->constraint));
    }
    observation.nodes.ahead.push_back(std::move(ahead));
  }
}

}  // namespace ebb::slurm
