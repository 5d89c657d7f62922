// What to do for a job that has passed over all that it was offered: ask the scheduler which of the closed
// nodes it would give it, and open those.
//
// The scheduler tells that only while it believes that they open soon. That must not last: it would hold
// other jobs back for the sake of plans that the limits never allow.
#include "node_planner.hpp"

namespace ebb::plan {
namespace {

constexpr Duration first_question_pause = 10s;
constexpr Duration longest_question_pause = 5min;
constexpr Duration longest_hint_pause = 30min;

}  // namespace

// Null unless the job has a hint that is worth following now.
const Names* NodePlanner::hint_for(const Job& job) const {
  const auto& hints = search_.hints;
  const auto hint = hints.find(situation_.observation.demand[job.index].id);
  const bool is_good =
      hint != hints.end() && timers_.await(hint->second.failure.until) && can_have(hint->second.nodes, job);
  return is_good ? &hint->second.nodes : nullptr;
}

void NodePlanner::update_hints() {
  auto old = std::exchange(search_.hints, {});
  for (const auto& job : jobs_) {
    const std::string& id = situation_.observation.demand[job.index].id;
    const Names& planned = job.request->planned;
    auto known = old.extract(id);
    // A copy of an array has begun, so the others get a turn as long.
    if (known && std::exchange(known.mapped().copies, job.count) > job.count)
      known.mapped().offered_at = never;
    if (view_.shows_plans && !planned.empty() && is_stuck(job) && (!known || known.mapped().nodes != planned))
      search_.hints[id] = {planned, job.count};
    else if (known)
      search_.hints.insert(std::move(known));
    else if (!job.request->named.empty())
      search_.hints[id] = {job.request->named, job.count};
  }
  // A job has begun on its hint, so it pays to ask.
  if (!old.empty()) search_.question = {};
}

// Whether it waits although nodes idle, or although it has been offered every kind.
bool NodePlanner::is_stuck(const Job& job) const {
  if (job.request->reason.empty()) return false;
  const Instant offered_at = std::max(job.since, idle_since_);
  return std::ranges::any_of(groups_, [&](const OffNodes& group) {
    if (group.nodes.empty() || group.offer->closed != Obstacle::none || !may_use(job, *group.offer))
      return false;
    if (obstacle_to(*group.offer, draft_.problem.room) == Obstacle::none)
      return job.since <= search_.passed_over;
    return idle_since_ != never && timers_.await_read(offered_at + view_.scheduling_time);
  });
}

void NodePlanner::ask_for_hints() {
  const auto lacks_hint = [&](const Job& job) { return hint_for(job) == nullptr && is_stuck(job); };
  const bool is_needed = std::ranges::any_of(jobs_, lacks_hint);
  if (search_.asked_at != never) {
    if (!view_.shows_plans) search_.asked_at = now_;
    if (is_needed && !timers_.await_read(search_.asked_at + view_.planning_time)) return;
    search_.answered_at = now_;
    search_.asked_at = never;
    search_.question.fail(now_, first_question_pause, longest_question_pause);
    timers_.plan_again();
    return;
  }
  const auto is_news = [&](const Job& job) { return job.since > search_.answered_at && lacks_hint(job); };
  // However many jobs come, the scheduler plans in earnest for most of the time.
  const Instant soonest = search_.answered_at + 2 * view_.planning_time;
  const bool has_news = search_.question.failures == 0 || std::ranges::any_of(jobs_, is_news);
  if (is_needed && followed_.empty() &&
      timers_.await(has_news ? soonest : std::max(soonest, search_.question.until)))
    search_.asked_at = now_;
}

// Holds room for the nodes that the most urgent job is known to need, which no reserve may crowd out.
NodePlanner::Nodes NodePlanner::hold_room_for_first_job() {
  for (const auto& job : jobs_) {
    const Names* names = hint_for(job);
    if (names == nullptr) continue;
    Nodes nodes = off_nodes_among(*names);
    if (nodes.empty()) continue;
    if (timers_.await_read(job.since + view_.scheduling_time)) make_room_for(nodes, *names);
    return nodes;
  }
  // The scheduler has no plan for it, so it may need all the room that there is for a search.
  const bool was_asked_about = std::ranges::any_of(jobs_, [&](const Job& job) {
    return job.since + view_.planning_time <= search_.answered_at && is_stuck(job);
  });
  if (was_asked_about && left_.room.workers < widest_job()) {
    for (Verdict* verdict : idle_)
      verdict->makes_room = verdict->worker->idle_since + view_.planning_time <= search_.answered_at;
  }
  return {};
}

int NodePlanner::widest_job() const {
  std::int64_t widest = 1;
  for (const auto& job : jobs_) widest = std::max<std::int64_t>(widest, job.request->nodes);
  return static_cast<int>(widest);
}

// A hint has failed once its nodes have been free for as long as the scheduler takes to look at all jobs.
void NodePlanner::time_hints(bool is_in_place) {
  for (const auto& job : jobs_) {
    const auto found = search_.hints.find(situation_.observation.demand[job.index].id);
    if (found == search_.hints.end()) continue;
    Hint& hint = found->second;
    const bool is_offered = is_in_place && !view_.shows_plans && followed_.contains(job.index);
    hint.offered_at = is_offered ? std::min(hint.offered_at, now_) : never;
    if (!is_offered || !timers_.await_read(hint.offered_at + view_.scheduling_time + view_.planning_time))
      continue;
    hint.failure.fail(now_, 4 * view_.planning_time + first_question_pause, longest_hint_pause);
    timers_.plan_again();
  }
}

}  // namespace ebb::plan
