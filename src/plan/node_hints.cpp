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
const Names* NodePlanner::hint_for(const Seeker& seeker) const {
  const auto& hints = pass_.plan.search.hints;
  const auto hint = hints.find(pass_.observation.demand[seeker.index].id);
  const bool is_good = hint != hints.end() && pass_.reached(hint->second.failure.until) &&
                       can_have(hint->second.nodes, seeker);
  return is_good ? &hint->second.nodes : nullptr;
}

void NodePlanner::update_hints() {
  Search& state = pass_.plan.search;
  auto old = std::exchange(state.hints, {});
  for (const auto& seeker : seekers_) {
    const std::string& id = pass_.observation.demand[seeker.index].id;
    const Names& planned = seeker.request->planned;
    auto known = old.extract(id);
    // A copy of an array has begun, so the others get a turn as long.
    if (known && std::exchange(known.mapped().copies, seeker.count) > seeker.count)
      known.mapped().offered_at = never;
    if (view_.shows_plans && !planned.empty() && is_stuck(seeker) &&
        (!known || known.mapped().nodes != planned))
      state.hints[id] = {planned, seeker.count};
    else if (known)
      state.hints.insert(std::move(known));
    else if (!seeker.request->named.empty())
      state.hints[id] = {seeker.request->named, seeker.count};
  }
  // A job has begun on its hint, so it pays to ask.
  if (!old.empty()) state.question = {};
}

// Whether it waits although nodes idle, or although it has been offered every kind.
bool NodePlanner::is_stuck(const Seeker& seeker) const {
  if (seeker.request->reason.empty()) return false;
  const Instant offered_at = std::max(seeker.since, idle_since_);
  return std::ranges::any_of(stocks_, [&](const Stock& stock) {
    if (stock.nodes.empty() || stock.offer->closed != Obstacle::none || !may_use(seeker, *stock.offer))
      return false;
    if (obstacle_to(*stock.offer, market_.problem.room) == Obstacle::none)
      return seeker.since <= pass_.plan.search.passed_over;
    return idle_since_ != never && pass_.read_since(offered_at + view_.scheduling_time);
  });
}

void NodePlanner::ask_for_hints() {
  Search& state = pass_.plan.search;
  const auto lacks_hint = [&](const Seeker& seeker) {
    return hint_for(seeker) == nullptr && is_stuck(seeker);
  };
  const bool is_needed = std::ranges::any_of(seekers_, lacks_hint);
  if (state.asked_at != never) {
    if (!view_.shows_plans) state.asked_at = pass_.now;
    if (is_needed && !pass_.read_since(state.asked_at + view_.planning_time)) return;
    state.answered_at = pass_.now;
    state.asked_at = never;
    state.question.fail(pass_.now, first_question_pause, longest_question_pause);
    pass_.plan.wake_at = pass_.now;
    return;
  }
  const auto is_news = [&](const Seeker& seeker) {
    return seeker.since > state.answered_at && lacks_hint(seeker);
  };
  // However many jobs come, the scheduler plans in earnest for most of the time.
  const Instant soonest = state.answered_at + 2 * view_.planning_time;
  const bool has_news = state.question.failures == 0 || std::ranges::any_of(seekers_, is_news);
  if (is_needed && followed_.empty() &&
      pass_.reached(has_news ? soonest : std::max(soonest, state.question.until)))
    state.asked_at = pass_.now;
}

// Holds room for the nodes that the most urgent job is known to need, which no reserve may crowd out.
NodePlanner::Nodes NodePlanner::hold_room_for_first_seeker() {
  for (const auto& seeker : seekers_) {
    const Names* names = hint_for(seeker);
    if (names == nullptr) continue;
    Nodes nodes = off_nodes_among(*names);
    if (nodes.empty()) continue;
    if (pass_.read_since(seeker.since + view_.scheduling_time)) make_room_for(nodes, *names);
    return nodes;
  }
  // The scheduler has no plan for it, so it may need all the room that there is for a search.
  const Search& state = pass_.plan.search;
  const bool was_asked_about = std::ranges::any_of(seekers_, [&](const Seeker& seeker) {
    return seeker.since + view_.planning_time <= state.answered_at && is_stuck(seeker);
  });
  if (was_asked_about && left_.room.workers < widest_seeker()) {
    for (Seat* seat : idle_)
      seat->makes_room = seat->worker->idle_since + view_.planning_time <= state.answered_at;
  }
  return {};
}

int NodePlanner::widest_seeker() const {
  std::int64_t widest = 1;
  for (const auto& seeker : seekers_) widest = std::max<std::int64_t>(widest, seeker.request->nodes);
  return static_cast<int>(widest);
}

// A hint has failed once its nodes have been free for as long as the scheduler takes to look at all jobs.
void NodePlanner::time_hints(bool is_in_place) {
  for (const auto& seeker : seekers_) {
    const auto found = pass_.plan.search.hints.find(pass_.observation.demand[seeker.index].id);
    if (found == pass_.plan.search.hints.end()) continue;
    Hint& hint = found->second;
    const bool is_offered = is_in_place && !view_.shows_plans && followed_.contains(seeker.index);
    hint.offered_at = is_offered ? std::min(hint.offered_at, pass_.now) : never;
    if (!is_offered || !pass_.read_since(hint.offered_at + view_.scheduling_time + view_.planning_time))
      continue;
    hint.failure.fail(pass_.now, 4 * view_.planning_time + first_question_pause, longest_hint_pause);
    pass_.plan.wake_at = pass_.now;
  }
}

}  // namespace ebb::plan
