// Which of the nodes that are off the scheduler may take.
//
// It could take all that are open at once, so they must fit into the limits, and the cheapest come first. A
// job that needs others is not examined. Each kind is opened for a moment, to see whether the job takes it;
// failing that, node_hints.cpp asks the scheduler.
#include "node_planner.hpp"

namespace ebb::plan {
namespace {

constexpr Duration first_search_pause = 10s;
constexpr Duration longest_search_pause = 5min;
// A stream of new jobs must not keep dear nodes open all the time.
constexpr int scheduling_times_between_rounds = 3;

bool needs_closing(const Observation& observation, const Member& node) {
  if (node.power == Power::on || !node.kind) return false;
  // An outdated one is about to be deleted, which the scheduler would refuse.
  return !observation.kinds[*node.kind].shape.empty() && !observation.kinds[*node.kind].outdated;
}

void close_unless_so(const Situation& situation, Plan& plan, Names closed, bool differs) {
  if (differs || plan.timers.await(situation.observation.nodes.renew_closure_at))
    request_upkeep(situation, plan, Verb::close, std::move(closed));
}

}  // namespace

Plan close_all_nodes(const Situation& situation, Plan plan) {
  Names closed;
  bool differs = false;
  for (const Member* node : situation.others) {
    if (!needs_closing(situation.observation, *node)) continue;
    closed.push_back(node->name);
    differs = differs || !node->closed;
  }
  close_unless_so(situation, plan, std::move(closed), differs);
  return plan;
}

void NodePlanner::find_jobs() {
  for (std::size_t i = 0; i < view_.requests.size(); ++i) {
    const NodeRequest& request = view_.requests[i];
    if (!request.given.empty()) continue;
    if (situation_.spent_budget(request.submitter) != nullptr)
      plan_.demand[i].obstacle = Obstacle::payer_budget;
    else if (request.nodes > situation_.limits.max + foreign_nodes_)
      plan_.demand[i].obstacle = situation_.limits.max > 0 ? Obstacle::never_enough : Obstacle::pool_max;
    else
      jobs_.push_back(
          {i, &request, situation_.observation.demand[i].count, situation_.experience.waiting[i].since});
  }
}

bool NodePlanner::may_use(const Job& job, const Offer& offer) const {
  return job.request->kinds[offer.kind] && timers_.await(job.since + offer.grace);
}

// Whether the job could have all of those nodes, once others have gone.
bool NodePlanner::can_have(const Names& names, const Job& job) const {
  Room room{situation_.limits.max};
  for (const auto& shape : situation_.policy.shapes) room.by_shape.push_back(shape.max);
  for (const Member* node : immovable_) {
    if (!contains(names, node->name)) room.take(offer_of(*node));
  }
  return std::ranges::all_of(names, [&](const std::string& name) {
    const bool is_up = with_machine_.contains(name);
    if (!is_up && !without_machine_.contains(name)) return true;
    const Member* node = (is_up ? with_machine_ : without_machine_).at(name);
    const Offer& offer = offer_of(*node);
    room.take(offer);
    if (room.workers < 0 || room.by_shape[offer.shape] < 0 || node->gate == Gate::fenced) return false;
    return is_up || (offer.closed == Obstacle::none && may_use(job, offer) &&
                     !health_.node(name).quarantine.holds(now_));
  });
}

NodePlanner::Nodes NodePlanner::off_nodes_among(const Names& names) const {
  Nodes nodes;
  for (const auto& name : names) {
    const auto found = without_machine_.find(name);
    if (found != without_machine_.end() && found->second->power != Power::wanted &&
        !taken_.contains(found->second))
      nodes.push_back(found->second);
  }
  return nodes;
}

bool NodePlanner::open(const Member& node) {
  if (taken_.contains(&node)) return true;
  const Offer& offer = offer_of(node);
  if (obstacle_to(offer, left_.room) != Obstacle::none || !left_.rate.await(offer.shape)) return false;
  left_.room.take(offer);
  left_.rate.take(offer.shape);
  taken_.insert(&node);
  return true;
}

// Returns whether less urgent work may have the room that is left.
bool NodePlanner::open_what_is_named() {
  bool is_first_in_line = true;
  for (const auto& job : jobs_) {
    const Names* names = hint_for(job);
    const Nodes nodes = names == nullptr ? Nodes() : off_nodes_among(*names);
    is_first_in_line = is_first_in_line && !nodes.empty();
    if (nodes.empty()) continue;
    const Obstacle obstacle = take(left_, nodes);
    if (obstacle == Obstacle::none) {
      taken_.insert(nodes.begin(), nodes.end());
      followed_.insert(job.index);
    }
    if (obstacle == Obstacle::pool_max && nodes.size() > 1 && is_first_in_line) return false;
  }
  return true;
}

// Moves the search along. Returns the kind whose turn it is.
const NodePlanner::OffNodes* NodePlanner::search() {
  if (jobs_.empty()) search_ = {};
  Instant newest = long_ago;
  const OffNodes* next = nullptr;
  for (const auto& group : groups_) {
    const Offer& offer = *group.offer;
    if (group.nodes.empty() || obstacle_to(offer, left_.room) != Obstacle::none ||
        !left_.rate.await(offer.shape))
      continue;
    for (const auto& job : jobs_) {
      if (!may_use(job, offer)) continue;
      newest = std::max(newest, job.since + offer.grace);
      if (next == nullptr && std::ranges::count(search_.tried, offer.kind) == 0) next = &group;
    }
  }
  if (search_.pause.failures > 0 && newest > search_.began) {
    // New work does not wait for a slow round to end.
    search_.pause = {};
    search_.tried.clear();
    search_.began = search_.opened_at = never;
    timers_.plan_again();
    return nullptr;
  }
  if (search_.began == never) {
    const Instant soonest = search_.pause.failed_at + scheduling_times_between_rounds * view_.scheduling_time;
    const bool has_news = newest > search_.passed_over;
    if (next == nullptr || !timers_.await(has_news ? soonest : search_.pause.until)) return nullptr;
    if (has_news) search_.pause = {};
    search_.began = now_;
  }
  if (next != nullptr) return next;
  if (!search_.tried.empty()) {
    search_.passed_over = search_.began;
    search_.pause.fail(now_, first_search_pause, longest_search_pause);
    timers_.plan_again();
  }
  search_.tried.clear();
  search_.began = search_.opened_at = never;
  return nullptr;
}

std::int64_t NodePlanner::nodes_to_fill(const Job& job, const OffNodes& group) {
  const std::int64_t each = std::max<std::int64_t>(one_core, group.offer->size.millicores);
  return job.count * std::max<std::int64_t>(job.request->nodes, (job.request->millicores + each - 1) / each);
}

// As many as the jobs could fill. Each later round opens more, and others.
void NodePlanner::open_for_search(const OffNodes& group) {
  std::int64_t wanted = 0;
  for (const auto& job : jobs_) {
    if (may_use(job, *group.offer)) wanted += nodes_to_fill(job, group);
  }
  const int round = search_.pause.failures;
  const auto size = std::ssize(group.nodes);
  const std::int64_t count =
      std::min<std::int64_t>(std::min<std::int64_t>(wanted, size) << std::min(round, 16), size);
  const std::int64_t first = round * std::min<std::int64_t>(count, left_.room.workers);
  for (std::int64_t i = 0; i < count; ++i) {
    if (!open(*group.nodes[static_cast<std::size_t>((first + i) % size)])) return;
  }
}

// An urgent job that finds no open node like the busy ones would end a job on one of those.
void NodePlanner::open_against_preemption() {
  for (std::size_t turn = 0, opened = 1; opened > 0; ++turn) {
    opened = 0;
    for (const auto& group : groups_) {
      if (std::cmp_less(turn, group.busy) && turn < group.nodes.size() && group.offer->grace == 0s)
        opened += open(*group.nodes[turn]) ? 1 : 0;
    }
  }
}

void NodePlanner::open_by_price(const OffNodes* searched) {
  // A scheduler that does not prefer cheap nodes is shown dearer ones only once a job has passed those over.
  const bool shows_all =
      view_.prefers_cheap || view_.preempts || (searched == nullptr && search_.pause.failures > 0);
  std::optional<double> dearest;
  if (searched != nullptr) dearest = searched->offer->spend;
  for (const auto& group : groups_) {
    if (group.offer->grace > 0s || (!shows_all && dearest && group.offer->spend > *dearest)) continue;
    for (const Member* node : group.nodes) {
      if (!open(*node)) break;
      dearest = std::max(dearest.value_or(0), group.offer->spend);
    }
  }
}

void NodePlanner::choose_open_nodes() {
  // A node that the scheduler already wants comes before any that it might.
  const auto waits_for_room = [](const auto& entry) { return entry.second == Obstacle::pool_max; };
  if (std::ranges::any_of(held_, waits_for_room) || !open_what_is_named()) return;
  searched_ = search();
  if (searched_ != nullptr) open_for_search(*searched_);
  if (view_.preempts) open_against_preemption();
  open_by_price(searched_);
}

void NodePlanner::time_search(const OffNodes& group, bool is_in_place) {
  if (std::exchange(search_.nodes_left, group.nodes.size()) > group.nodes.size()) search_.opened_at = never;
  // A scheduler that is slow to look at new work has not passed these nodes over.
  const bool is_settled = group.nodes.front()->power == Power::off ||
                          situation_.experience.calls_of(Verb::switch_off).retry.failures > 0 ||
                          situation_.policy.probe->own_scaler;
  if (is_in_place && is_settled && !jobs_.front().request->reason.empty())
    search_.opened_at = std::min(search_.opened_at, now_);
  // A job behind one that is blocked is looked at only now and then, so later rounds are slower.
  const Duration turn = view_.scheduling_time + (search_.pause.failures > 0 ? view_.planning_time : 0s);
  if (search_.opened_at == never || !timers_.await_read(search_.opened_at + turn)) return;
  search_.tried.push_back(group.offer->kind);
  search_.opened_at = never;
  timers_.plan_again();
}

bool NodePlanner::close_the_rest() {
  const auto must_be_closed = [&](const Member& member) {
    const auto found = without_machine_.find(member.name);
    // One that an admin has drained is closed too, or it would be one too many when that ends.
    return found != without_machine_.end() && needs_closing(situation_.observation, member) &&
           !taken_.contains(found->second) && (member.gate != Gate::fenced || left_.room.workers <= 0);
  };
  const auto& members = situation_.observation.members;
  const bool closes =
      std::ranges::any_of(members, [&](const Member& node) { return !node.closed && must_be_closed(node); });
  const bool opens =
      std::ranges::any_of(members, [&](const Member& node) { return node.closed && !must_be_closed(node); });
  // The scheduler may take a node just before it is closed, so none opens in its place until a later read.
  Names closed;
  for (const auto& node : members) {
    if (must_be_closed(node) || (closes && node.closed)) closed.push_back(node.name);
  }
  const bool asks = search_.asked_at != never;
  if (asks && !closes && !opens && !closed.empty() && !view_.shows_plans)
    request_upkeep(situation_, plan_, Verb::ask_plans);
  if (closed.empty()) search_.asked_at = never;
  if (!asks || closes || opens) close_unless_so(situation_, plan_, std::move(closed), closes || opens);
  const Calls closing = situation_.experience.calls_of(Verb::close);
  const bool is_current = closing.awaited == 0 && timers_.await_read(closing.settled_at);
  if (searched_ != nullptr) time_search(*searched_, is_current && !closes && !opens);
  time_hints(is_current && !closes && !opens);
  return is_current && !closes;
}

}  // namespace ebb::plan
