#include "queue.hpp"

#include <algorithm>
#include <unordered_set>

#include <boost/container_hash/hash.hpp>

#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"
#include "ebb/slurm/command_output.hpp"
#include "needs.hpp"

namespace ebb::probes::slurm {
namespace {

constexpr Duration longest_limit_memory = 30min;

// Releases add reasons, so only these start a node. An array at its throttle is held back by counting.
const Names wants_nodes{"None",           "Resources", "Priority",         "ReqNodeNotAvail",
                        "Nodes required", "NodeDown",  "JobArrayTaskLimit"};
const Names holding_states{"RUNNING",     "SUSPENDED",     "STOPPED",      "COMPLETING", "CONFIGURING",
                           "RESIZING",    "SIGNALING",     "STAGE_OUT",    "REQUEUED",   "REQUEUE_HOLD",
                           "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDITING"};
const Names limits{"QOS", "Assoc", "Max"};
const Names other_reasons{"Dependency",
                          "JobHeld",
                          "JobHold",
                          "BeginTime",
                          "Reservation",
                          "Licenses",
                          "Partition",
                          "BadConstraints",
                          "Cleaning",
                          "Invalid",
                          "Account",
                          "BurstBuffer",
                          "Prolog",
                          "launch failed",
                          "job requeued",
                          "SystemFailure",
                          "WaitingForScheduling",
                          "SchedDefer",
                          "FedJobLock",
                          "DeadLine",
                          "Constraints",
                          "FrontEndDown",
                          "JobLaunchFailure",
                          "MpiPortsBusy",
                          "Power",
                          "TimeLimit"};

bool starts_with_any(std::string_view text, const Names& prefixes) {
  return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return text.starts_with(prefix); });
}

// How many copies of the job the free licences allow, which they then are taken for.
int take_licenses(const Job& job, int copies, std::map<std::string, std::int64_t>& free) {
  if (job.licenses.empty() || contains(job.licenses, "|")) return copies;
  std::vector<std::pair<std::int64_t*, std::int64_t>> taken;
  for (const auto entry : split(job.licenses, ',')) {
    const auto name = entry.substr(0, entry.find_first_of(":*"));
    const auto each =
        std::max<std::int64_t>(1, name == entry ? 1 : to_integer(entry.substr(name.size() + 1)).value_or(1));
    const auto known = free.find(std::string(name));
    if (known == free.end()) continue;
    copies = static_cast<int>(std::clamp<std::int64_t>(known->second / each, 0, copies));
    taken.emplace_back(&known->second, each);
  }
  for (const auto& [count, each] : taken) *count -= each * copies;
  return copies;
}

// The waiting jobs of the pool's partitions, most urgent first. The components of a heterogeneous job are
// one.
std::vector<std::vector<const Job*>> waiting_jobs(const std::vector<Job>& jobs, const Cluster& cluster) {
  std::vector<std::vector<const Job*>> waiting;
  std::unordered_map<std::string_view, std::size_t> position_of;
  for (const auto& job : jobs) {
    const auto served = [&](const std::string& partition) { return contains(cluster.partitions, partition); };
    if (!job.pending() || std::ranges::none_of(job.partitions, served)) continue;
    const auto position = job.heterogeneous_id.empty()
                              ? waiting.size()
                              : position_of.emplace(job.heterogeneous_id, waiting.size()).first->second;
    if (position == waiting.size()) waiting.emplace_back();
    waiting[position].push_back(&job);
  }
  std::ranges::stable_sort(waiting, std::greater{},
                           [](const auto& components) { return components[0]->priority; });
  return waiting;
}

}  // namespace

void QueueReader::read(Queue queue, const Cluster& cluster, Observation& observation) {
  std::unordered_map<std::string_view, int> array_slots_used;
  std::unordered_set<std::string_view> pending;
  for (const auto& job : queue.jobs) {
    if (!job.pending() && !has_ended(job.state) && !contains(holding_states, job.state)) {
      notice_once(observation, "job state " + job.state,
                  fmt::format("job {} is {}, a state that ebb does not know; such jobs start no node, and "
                              "keep those that they have",
                              job.id, excerpt(job.state)));
    }
    if (job.pending() && !limits_.empty()) pending.insert(job.id);
    if (!job.pending() && job.state != "COMPLETING" && !has_ended(job.state) && !job.array_tasks.empty())
      ++array_slots_used[job.array_id];
  }
  std::erase_if(limits_, [&](const auto& entry) { return !pending.contains(entry.first); });

  NeedReader needs(cluster, observation);
  for (const auto& components : waiting_jobs(queue.jobs, cluster)) {
    const Job& first = *components.front();
    Demand demand{"job " + (components.size() > 1 ? first.heterogeneous_id : first.id)};
    demand.revision = boost::hash_value(std::tie(
        first.partitions, first.features, first.reservation, first.required_nodes, first.excluded_nodes,
        first.min_nodes, first.tasks, first.cpus_per_task, first.memory_per_cpu, first.memory_per_node));
    std::optional<std::string> cause;
    try {
      for (const Job* job : components) {
        cause = obstacle(*job, queue, observation);
        if (cause) break;
        std::ranges::copy(needs.parts_of(*job), std::back_inserter(demand.parts));
      }
    } catch (const Failure& failure) {
      cause = failure.what();
      notice_once(observation, *cause, fmt::format("{} starts no node: {}", demand.id, *cause));
    }
    if (!cause && !first.array_tasks.empty()) {
      const auto [tasks, throttle] = array_size(first.array_tasks);
      int& used = array_slots_used[first.array_id];
      demand.count = throttle == unbounded ? tasks : std::clamp(throttle - used, 0, tasks);
      if (throttle != unbounded) used += demand.count;
      if (demand.count == 0) cause = "its array is running as many tasks as it may";
    }
    if (!cause) {
      demand.count = take_licenses(first, demand.count, queue.free_licenses);
      if (demand.count == 0) cause = "it waits for a licence";
    }
    if (cause) {
      observation.blocked.push_back({std::move(demand.id), std::move(*cause)});
    } else {
      observation.demand.push_back(std::move(demand));
    }
  }
}

std::optional<std::string> QueueReader::obstacle(const Job& job, const Queue& queue,
                                                 Observation& observation) {
  const auto because = [&](std::string_view what) {
    return fmt::format("{} ({})", what, excerpt(job.reason, 60));
  };
  if (job.priority == 0)
    return because(job.reason == "BadConstraints" ? "no node can ever run it" : "it is held");
  if (job.has_dependency && !job.eligible_at) return "it waits on a dependency";
  if (job.eligible_at) {
    const Instant eligible = queue.now.instant_of(
        WallTime(std::chrono::seconds(std::min<std::int64_t>(*job.eligible_at, 1LL << 32))));
    if (eligible > queue.now.instant) {
      observation.stale_at = std::min(observation.stale_at, eligible);
      return "it may not begin for another " + format_duration(eligible - queue.now.instant);
    }
  }
  if (auto limit = remembered_limit(job, queue)) return limit;
  // With no node up, Slurm never gets to replace a begin time that has passed.
  const bool has_begun = job.reason == "BeginTime" && job.eligible_at;
  // From 26.05, a sentence of the topology plugin's may stand in place of "Resources".
  if (has_begun || starts_with_any(job.reason, wants_nodes) || contains(lower(job.reason), "topology")) {
    // Slurm gives an array its eligible time only when it first tries to schedule it.
    if (job.eligible_at || (!job.array_tasks.empty() && job.reservation.empty())) return std::nullopt;
    return "Slurm does not count it as eligible yet";
  }
  if (!starts_with_any(job.reason, other_reasons)) {
    notice_once(observation, "reason " + job.reason,
                fmt::format("job {} waits for '{}', a reason that ebb does not know; such jobs start no node",
                            job.id, excerpt(job.reason, 60)));
  }
  return because("a new node would not let it run");
}

std::optional<std::string> QueueReader::remembered_limit(const Job& job, const Queue& queue) {
  const bool showing = starts_with_any(job.reason, limits);
  if (!showing && !limits_.contains(job.id)) return std::nullopt;
  Limit& limit = limits_[job.id];
  if (showing && !limit.showing) limit = {job.reason, queue.jobs_ended, limit.times + 1, queue.now.instant};
  limit.showing = showing;
  // A job that ends may lift the limit. Each time that it did not, the next try comes later.
  const Duration held = queue.now.instant - limit.since;
  const Duration least = limit.times == 1 ? 0s : 30s * (1 << std::min(limit.times - 2, 10));
  const bool may_be_lifted =
      held >= least && (queue.jobs_ended != limit.jobs_ended || held >= longest_limit_memory);
  if (!showing && may_be_lifted) return std::nullopt;
  return fmt::format("it is at a limit ({})", excerpt(limit.reason, 60));
}

}  // namespace ebb::probes::slurm
