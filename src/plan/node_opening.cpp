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

bool needs_closing(const Pass& pass, const Member& node) {
  if (node.power == Power::on || !node.kind) return false;
  // An outdated one is about to be deleted, which the scheduler would refuse.
  return !pass.observation.kinds[*node.kind].shape.empty() && !pass.observation.kinds[*node.kind].outdated;
}

void close_unless_so(Pass& pass, Names closed, bool differs) {
  if (differs || pass.reached(pass.observation.nodes.renew_closure_at))
    request_upkeep(pass, Verb::close, std::move(closed));
}

}  // namespace

void close_all_nodes(Pass& pass) {
  Names closed;
  bool differs = false;
  for (const Member* node : pass.fleet.others()) {
    if (!needs_closing(pass, *node)) continue;
    closed.push_back(node->name);
    differs = differs || !node->closed;
  }
  close_unless_so(pass, std::move(closed), differs);
}

void NodePlanner::find_seekers() {
  for (std::size_t i = 0; i < view_.requests.size(); ++i) {
    const NodeRequest& request = view_.requests[i];
    if (!request.given.empty()) continue;
    if (request.nodes > pass_.plan.limits.max + foreign_nodes_)
      pass_.plan.fates[i].obstacle = pass_.plan.limits.max > 0 ? Obstacle::never_enough : Obstacle::pool_max;
    else
      seekers_.push_back({i, &request, pass_.observation.demand[i].count, pass_.fleet.waiting()[i].since});
  }
}

bool NodePlanner::may_use(const Seeker& seeker, const Offer& offer) const {
  return seeker.request->kinds[offer.kind] && pass_.reached(seeker.since + offer.grace);
}

// Whether the job could have all of those nodes, once others have gone.
bool NodePlanner::can_have(const Names& names, const Seeker& seeker) const {
  Room room{pass_.plan.limits.max};
  for (const auto& shape : pass_.policy.shapes) room.by_shape.push_back(shape.max);
  for (const Member* node : immovable_) {
    if (!contains(names, node->name)) room.take(offer_of(*node));
  }
  return std::ranges::all_of(names, [&](const std::string& name) {
    const Worker* worker = pass_.fleet.find(name);
    const auto off = without_machine_.find(name);
    const Member* node = worker != nullptr ? worker->member.get() : nullptr;
    if (off != without_machine_.end()) node = off->second;
    if (node == nullptr || stock_of(*node) == nullptr) return true;
    const Offer& offer = offer_of(*node);
    room.take(offer);
    if (room.workers < 0 || room.by_shape[offer.shape] < 0 || node->gate == Gate::fenced) return false;
    return worker != nullptr || (offer.closed == Obstacle::none && may_use(seeker, offer) &&
                                 !pass_.fleet.node_health(name).quarantine.holds(pass_.now));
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
  if (obstacle_to(offer, left_.room) != Obstacle::none || !left_.rate.allows(offer.shape)) return false;
  left_.room.take(offer);
  left_.rate.take(offer.shape);
  taken_.insert(&node);
  return true;
}

// Returns whether less urgent work may have the room that is left.
bool NodePlanner::open_what_is_named() {
  bool is_first_in_line = true;
  for (const auto& seeker : seekers_) {
    const Names* names = hint_for(seeker);
    const Nodes nodes = names == nullptr ? Nodes() : off_nodes_among(*names);
    is_first_in_line = is_first_in_line && !nodes.empty();
    if (nodes.empty()) continue;
    const Obstacle obstacle = take(left_, nodes);
    if (obstacle == Obstacle::none) {
      taken_.insert(nodes.begin(), nodes.end());
      followed_.insert(seeker.index);
    }
    if (obstacle == Obstacle::pool_max && nodes.size() > 1 && is_first_in_line) return false;
  }
  return true;
}

// Moves the search along. Returns the kind whose turn it is.
const NodePlanner::Stock* NodePlanner::search() {
  Search& state = pass_.plan.search;
  if (seekers_.empty()) state = {};
  Instant newest = long_ago;
  const Stock* next = nullptr;
  for (const auto& stock : stocks_) {
    const Offer& offer = *stock.offer;
    if (stock.nodes.empty() || obstacle_to(offer, left_.room) != Obstacle::none ||
        !left_.rate.allows(offer.shape))
      continue;
    for (const auto& seeker : seekers_) {
      if (!may_use(seeker, offer)) continue;
      newest = std::max(newest, seeker.since + offer.grace);
      if (next == nullptr && std::ranges::count(state.tried, offer.kind) == 0) next = &stock;
    }
  }
  if (state.pause.failures > 0 && newest > state.began) {
    // New work does not wait for a slow round to end.
    state.pause = {};
    state.tried.clear();
    state.began = state.opened_at = never;
    pass_.plan.wake_at = pass_.now;
    return nullptr;
  }
  if (state.began == never) {
    const Instant soonest = state.pause.failed_at + scheduling_times_between_rounds * view_.scheduling_time;
    const bool has_news = newest > state.passed_over;
    if (next == nullptr || !pass_.reached(has_news ? soonest : state.pause.until)) return nullptr;
    if (has_news) state.pause = {};
    state.began = pass_.now;
  }
  if (next != nullptr) return next;
  if (!state.tried.empty()) {
    state.passed_over = state.began;
    state.pause.fail(pass_.now, first_search_pause, longest_search_pause);
    pass_.plan.wake_at = pass_.now;
  }
  state.tried.clear();
  state.began = state.opened_at = never;
  return nullptr;
}

std::int64_t NodePlanner::nodes_to_fill(const Seeker& seeker, const Stock& stock) {
  const std::int64_t each = std::max<std::int64_t>(one_core, stock.offer->size.millicores);
  return seeker.count *
         std::max<std::int64_t>(seeker.request->nodes, (seeker.request->millicores + each - 1) / each);
}

// As many as the jobs could fill. Each later round opens more, and others.
void NodePlanner::open_for_search(const Stock& stock) {
  std::int64_t wanted = 0;
  for (const auto& seeker : seekers_) {
    if (may_use(seeker, *stock.offer)) wanted += nodes_to_fill(seeker, stock);
  }
  const int round = pass_.plan.search.pause.failures;
  const auto size = std::ssize(stock.nodes);
  const std::int64_t count =
      std::min<std::int64_t>(std::min<std::int64_t>(wanted, size) << std::min(round, 16), size);
  const std::int64_t first = round * std::min<std::int64_t>(count, left_.room.workers);
  for (std::int64_t i = 0; i < count; ++i) {
    if (!open(*stock.nodes[static_cast<std::size_t>((first + i) % size)])) return;
  }
}

// An urgent job that finds no open node like the busy ones would end a job on one of those.
void NodePlanner::open_against_preemption() {
  for (std::size_t turn = 0, opened = 1; opened > 0; ++turn) {
    opened = 0;
    for (const auto& stock : stocks_) {
      if (std::cmp_less(turn, stock.busy) && turn < stock.nodes.size() && stock.offer->grace == 0s)
        opened += open(*stock.nodes[turn]) ? 1 : 0;
    }
  }
}

void NodePlanner::open_by_price(const Stock* searched) {
  // A scheduler that does not prefer cheap nodes is shown dearer ones only once a job has passed those over.
  const bool shows_all =
      view_.prefers_cheap || view_.preempts || (searched == nullptr && pass_.plan.search.pause.failures > 0);
  std::optional<double> dearest;
  if (searched != nullptr) dearest = searched->offer->spend;
  for (const auto& stock : stocks_) {
    if (stock.offer->grace > 0s || (!shows_all && dearest && stock.offer->spend > *dearest)) continue;
    for (const Member* node : stock.nodes) {
      if (!open(*node)) break;
      dearest = std::max(dearest.value_or(0), stock.offer->spend);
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

void NodePlanner::time_search(const Stock& stock, bool is_in_place) {
  Search& state = pass_.plan.search;
  if (std::exchange(state.nodes_left, stock.nodes.size()) > stock.nodes.size()) state.opened_at = never;
  // A scheduler that is slow to look at new work has not passed these nodes over.
  const bool is_settled = stock.nodes.front()->power == Power::off ||
                          pass_.fleet.upkeep(Verb::switch_off).retry.failures > 0 ||
                          pass_.policy.probe->own_scaler;
  if (is_in_place && is_settled && !seekers_.front().request->reason.empty())
    state.opened_at = std::min(state.opened_at, pass_.now);
  // A job behind one that is blocked is looked at only now and then, so later rounds are slower.
  const Duration turn = view_.scheduling_time + (state.pause.failures > 0 ? view_.planning_time : 0s);
  if (state.opened_at == never || !pass_.read_since(state.opened_at + turn)) return;
  state.tried.push_back(stock.offer->kind);
  state.opened_at = never;
  pass_.plan.wake_at = pass_.now;
}

bool NodePlanner::close_the_rest() {
  const auto must_be_closed = [&](const Member& member) {
    const auto found = without_machine_.find(member.name);
    // One that an admin has drained is closed too, or it would be one too many when that ends.
    return found != without_machine_.end() && needs_closing(pass_, member) &&
           !taken_.contains(found->second) && (member.gate != Gate::fenced || left_.room.workers <= 0);
  };
  const auto& members = pass_.observation.members;
  const bool closes =
      std::ranges::any_of(members, [&](const Member& node) { return !node.closed && must_be_closed(node); });
  const bool opens =
      std::ranges::any_of(members, [&](const Member& node) { return node.closed && !must_be_closed(node); });
  // The scheduler may take a node just before it is closed, so none opens in its place until a later read.
  Names closed;
  for (const auto& node : members) {
    if (must_be_closed(node) || (closes && node.closed)) closed.push_back(node.name);
  }
  const bool asks = pass_.plan.search.asked_at != never;
  if (asks && !closes && !opens && !closed.empty() && !view_.shows_plans)
    request_upkeep(pass_, Verb::ask_plans);
  if (closed.empty()) pass_.plan.search.asked_at = never;
  if (!asks || closes || opens) close_unless_so(pass_, std::move(closed), closes || opens);
  const Upkeep upkeep = pass_.fleet.upkeep(Verb::close);
  const bool is_current = !upkeep.calling && pass_.read_since(upkeep.settled_at);
  if (searched_ != nullptr) time_search(*searched_, is_current && !closes && !opens);
  time_hints(is_current && !closes && !opens);
  return is_current && !closes;
}

}  // namespace ebb::plan
