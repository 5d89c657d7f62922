#include "queue.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "backends/slurm/client/command_output.hpp"
#include "backends/slurm/probe/remarks.hpp"
#include "ebb/model/hostlist.hpp"
#include "ebb/model/units.hpp"

namespace ebb::slurm {
namespace {

constexpr std::size_t longest_list = 1000;
// Slurm takes about 7 µs to send a job, so this keeps the reads to 0.3% of its time.
constexpr Duration pause_for_each_job = 2500us;
constexpr std::int64_t jobs_without_pause = 200;
// Slurm forgets an ended job after MinJobAge, which is 5 minutes by default.
constexpr Duration longest_pause = 4min;

// No node would help with these. With any other reason, opening a node for a moment costs nothing.
const Names not_for_nodes{
    "QOS",       "Assoc",   "Max",     "Dependency",  "JobHeld",           "JobHold",        "Licenses",
    "Partition", "Invalid", "Account", "BurstBuffer", "JobArrayTaskLimit", "BadConstraints", "FedJobLock"};

// Of one user in one account. The others are seen once these have been released.
constexpr int most_held = 200;

std::string demand_id(const Job& job) { return "job " + job.id; }

int copies_of(const Job& job) {
  if (job.array_tasks.empty()) return 1;
  const auto [tasks, throttle] = array_size(job.array_tasks);
  return std::min(tasks, throttle);
}

}  // namespace

void Queue::Shortlist::add(Job job) {
  jobs.push_back(std::move(job));
  if (jobs.size() >= 2 * longest_list) shorten();
}

void Queue::Shortlist::shorten() {
  std::ranges::stable_sort(jobs, std::greater{}, &Job::priority);
  for (; jobs.size() > longest_list; jobs.pop_back()) others += copies_of(jobs.back());
}

void Queue::add(Job job) {
  ++size_;
  if (!job.pending()) {
    if (!job.nodes.empty()) placed_.push_back(std::move(job));
  } else if (remark_on(job, tag_).value_or(Remark()).holds) {
    if (++held_by_submitter_[{job.user, job.account}] <= most_held)
      held_.push_back(std::move(job));
    else
      blocked_.others += copies_of(job);
  } else if (std::ranges::find_first_of(job.partitions, partitions_) != job.partitions.end()) {
    Instant lifts_at = never;
    (obstacle(job, lifts_at) ? blocked_ : waiting_).add(std::move(job));
  }
}

void Queue::replace(const Job& changed) {
  for (auto* list : {&placed_, &waiting_.jobs, &blocked_.jobs, &held_}) {
    if (const auto job = std::ranges::find(*list, changed.id, &Job::id); job != list->end()) *job = changed;
  }
}

void Queue::close() {
  waiting_.shorten();
  blocked_.shorten();
}

std::map<std::string, const Job*> Queue::jobs_by_id() const {
  std::map<std::string, const Job*> jobs;
  for (const auto* list : {&placed_, &waiting_.jobs, &blocked_.jobs, &held_}) {
    for (const auto& job : *list) jobs[demand_id(job)] = &job;
  }
  return jobs;
}

bool Queue::has_overdue_job() const {
  const std::int64_t now = std::chrono::floor<std::chrono::seconds>(read_at_.wall).time_since_epoch().count();
  return std::ranges::any_of(
      waiting_.jobs, [&](const Job& job) { return job.reason == "BeginTime" && job.eligible_at > now - 3; });
}

Instant Queue::next_read_at() const {
  if (size_ <= jobs_without_pause) return long_ago;
  return read_at_.instant + std::min<Duration>(size_ * pause_for_each_job, longest_pause);
}

std::optional<std::string> Queue::obstacle(const Job& job, Instant& lifts_at) const {
  const auto because = [&](std::string_view what) {
    return fmt::format("{} ({})", what, excerpt(job.reason, 60));
  };
  if (job.priority == 0)
    return because(job.reason == "BadConstraints" ? "no node can ever run it" : "it is held");
  if (!job.dependency.empty() && !job.eligible_at) return "it waits on a dependency";
  if (job.eligible_at) {
    const Instant eligible = read_at_.instant_of(
        WallTime(std::chrono::seconds(std::min<std::int64_t>(*job.eligible_at, 1LL << 32))));
    if (eligible > read_at_.instant) {
      lifts_at = std::min(lifts_at, eligible);
      return "it may not begin for another " + format_duration(eligible - read_at_.instant);
    }
  }
  const auto is_its_reason = [&](const std::string& prefix) { return job.reason.starts_with(prefix); };
  if (std::ranges::any_of(not_for_nodes, is_its_reason)) return because("a new node would not let it run");
  return std::nullopt;
}

void Queue::report(const std::vector<Names>& kinds, const std::function<bool(const std::string&)>& is_ours,
                   Observation& observation) const {
  const auto add = [&](std::string id, std::int64_t count, NodeRequest request) {
    observation.demand.push_back(
        {std::move(id), static_cast<int>(std::min<std::int64_t>(count, 1'000'000'000))});
    request.kinds.resize(kinds.size());
    observation.nodes.requests.push_back(std::move(request));
  };
  std::vector<const Job*> given;
  for (const auto& job : placed_) {
    if (job.awaits_nodes()) given.push_back(&job);
  }
  std::ranges::stable_sort(given, std::greater{}, &Job::priority);
  for (const Job* job : given) {
    Names nodes = expand_hostlist(job->nodes);
    if (std::ranges::any_of(nodes, is_ours))
      add(demand_id(*job), 1, {.given = std::move(nodes), .submitter = {job->user, job->account}});
  }
  for (const auto& job : std::array{std::span(waiting_.jobs), std::span(held_)} | std::views::join) {
    NodeRequest request{job.min_nodes,
                        job.cpus * one_core,
                        {},
                        expand_hostlist(job.required_nodes),
                        expand_hostlist(job.planned_nodes),
                        {},
                        job.reason == "None" ? "" : excerpt(job.reason, 60),
                        {job.user, job.account}};
    for (const auto& partitions : kinds)
      request.kinds.push_back(std::ranges::find_first_of(partitions, job.partitions) != partitions.end());
    add(demand_id(job), copies_of(job), std::move(request));
  }
  if (waiting_.others > 0)
    add("less urgent jobs", waiting_.others,
        {.kinds = std::vector(kinds.size(), true), .reason = "Priority"});
  Instant lifts_at = never;
  for (const auto& job : blocked_.jobs)
    observation.blocked.push_back({demand_id(job), obstacle(job, lifts_at).value_or(""), job.user});
  if (blocked_.others > 0)
    observation.blocked.push_back(
        {counted(blocked_.others, "more job"), "a new node would not let them run"});
  auto& remarks = observation.nodes.remarks.emplace();
  for (const auto* list : {&placed_, &waiting_.jobs, &blocked_.jobs, &held_}) {
    for (const auto& job : *list) {
      if (auto remark = remark_on(job, tag_)) remarks[demand_id(job)] = std::move(*remark);
    }
  }
  observation.stale_at = std::min(observation.stale_at, std::max(lifts_at, next_read_at()));
}

}  // namespace ebb::slurm
