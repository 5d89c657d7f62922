// Which nodes start, where the scheduler picks them.
#include "node_planner.hpp"

#include <ranges>

#include <fmt/core.h>

#include "ebb/model/units.hpp"

namespace ebb::plan {
namespace {

bool is_a_limit(Obstacle obstacle) {
  return obstacle == Obstacle::pool_max || obstacle == Obstacle::shape_max || obstacle == Obstacle::budget;
}

// Whether a reservation is about to begin on the node, or has only just.
bool is_reserved_now(Pass& pass, const Member& node, const policy::Shape& shape) {
  return node.reserved_from != never && pass.reached(node.reserved_from - shape.scale_up.boot_timeout) &&
         !pass.reached(node.reserved_from + shape.scale_down.grace);
}

}  // namespace

void request_upkeep(Pass& pass, Verb verb, Names nodes) {
  const Upkeep upkeep = pass.fleet.upkeep(verb);
  if (upkeep.calling || !pass.reached(upkeep.retry.until) || !pass.read_since(upkeep.settled_at)) return;
  pass.plan.actions.push_back({verb, "", std::move(nodes), ""});
}

NodePlanner::NodePlanner(Pass& pass, Market market)
    : pass_(pass),
      market_(std::move(market)),
      view_(pass.observation.nodes),
      left_{market_.problem.room, StartRate(pass)} {
  pass.plan.search = pass.fleet.search();
  pass.plan.fates.resize(pass.observation.demand.size());
  take_stock();
  find_seekers();
}

void NodePlanner::take_stock() {
  for (auto& offer : market_.problem.offers) stocks_.push_back({&offer});
  std::ranges::stable_sort(stocks_, {}, [](const Stock& stock) { return stock.offer->price; });
  stock_of_kind_.resize(pass_.observation.kinds.size());
  for (auto& stock : stocks_) stock_of_kind_[stock.offer->kind] = &stock;

  for (const auto& member : pass_.observation.members) {
    if (Stock* stock = stock_of(member); stock != nullptr && member.busy) ++stock->busy;
  }
  for (const auto& [name, worker] : pass_.fleet.workers()) {
    const Member* node = worker.member.get();
    if (node != nullptr && stock_of(*node) != nullptr &&
        (node->exemption != Exemption::none || node->gate == Gate::fenced))
      immovable_.push_back(node);
  }
  for (const Member* node : pass_.fleet.others()) {
    Stock* stock = stock_of(*node);
    if (stock == nullptr) ++foreign_nodes_;
    if (stock == nullptr || node->power == Power::on) continue;
    without_machine_.emplace(node->name, node);
    if (node->power != Power::wanted && node->gate != Gate::fenced &&
        pass_.reached(pass_.fleet.node_health(node->name).quarantine.until))
      stock->nodes.push_back(node);
  }
  if (!pass_.policy.probe->own_scaler) return;
  // The scheduler takes its own time over those that it is still powering down.
  for (auto& stock : stocks_)
    std::ranges::stable_partition(stock.nodes, [](const Member* node) { return node->power == Power::off; });
}

NodePlanner::Stock* NodePlanner::stock_of(const Member& node) const {
  return node.kind ? stock_of_kind_[*node.kind] : nullptr;
}

// Takes room for all of the nodes, or for none.
Obstacle NodePlanner::take(Allowance& allowance, const Nodes& nodes) const {
  Allowance trial = allowance;
  for (const Member* node : nodes) {
    Offer offer = offer_of(*node);
    // What is wanted up has passed remedy_for(), and nothing else can take its place.
    if (node->power == Power::wanted &&
        (offer.closed == Obstacle::backing_off || offer.closed == Obstacle::no_node))
      offer.closed = Obstacle::none;
    if (const Obstacle obstacle = obstacle_to(offer, trial.room); obstacle != Obstacle::none) return obstacle;
    // A job that is wider than the rate would otherwise never start.
    if (node == nodes.front() && !trial.rate.allows(offer.shape)) return Obstacle::per_minute;
    trial.room.take(offer);
    if (node->power != Power::wanted) trial.rate.take(offer.shape);
  }
  allowance = std::move(trial);
  return Obstacle::none;
}

Packing NodePlanner::serve_scheduler(std::vector<Seat*> idle) {
  keep_asked_for();
  idle_ = std::move(idle);
  std::erase_if(idle_, [](const Seat* seat) { return !seat->kept.empty(); });
  sort_best_first(pass_, idle_);
  for (const Seat* seat : idle_) {
    if (seat->worker->joined()) idle_since_ = std::min(idle_since_, seat->worker->idle_since);
  }
  update_hints();
  soon_ = left_.room;
  for (const auto& seat : pass_.seats) {
    const Worker& worker = *seat.worker;
    const bool going = worker.state != WorkerState::gone && (!worker.in_service() || !seat.leaving.empty());
    if (going && !worker.busy() && worker.member != nullptr && stock_of(*worker.member) != nullptr)
      soon_.take(offer_of(*worker.member), -1);
  }
  serve_wanted();
  serve_reservations();
  if (!view_.wants_nodes) guess_wanted();

  Packing packing{.bins = {}, .placements = {}, .room = left_.room};
  for (const auto offer : started_for_work_)
    packing.bins.push_back({.name = {}, .free = {}, .used = true, .offer = offer});
  for (const Member* node : hold_room_for_first_seeker()) packing.room.take(offer_of(*node));
  if (std::ranges::any_of(held_, [](const auto& entry) { return is_a_limit(entry.second); }))
    packing.room.workers = 0;
  std::vector<int> off(pass_.policy.shapes.size());
  for (const auto& stock : stocks_) {
    if (stock.offer->closed == Obstacle::none)
      off[stock.offer->shape] += static_cast<int>(stock.nodes.size());
  }
  for (std::size_t i = 0; i < off.size(); ++i)
    packing.room.by_shape[i] = std::min(packing.room.by_shape[i], off[i]);
  return packing;
}

// The workers that someone other than a job wants up.
void NodePlanner::keep_asked_for() {
  for (auto& seat : pass_.seats) {
    const Worker& worker = *seat.worker;
    if (worker.member == nullptr) continue;
    if (worker.member->exemption == Exemption::configured) seat.kept = "exempt from power saving";
    if (is_reserved_now(pass_, *worker.member, *worker.rules)) seat.kept = "kept for a reservation";
    const Instant idle_since = std::min(worker.idle_since, pass_.now);
    if (worker.woken && (worker.state == WorkerState::starting ||
                         !pass_.reached(idle_since + worker.rules->scale_down.grace)))
      seat.kept = "powered up on request";
  }
}

void NodePlanner::serve_wanted() {
  std::unordered_set<const Member*> served;
  const auto is_due = [&](const Member* node) {
    return node->power == Power::wanted && served.insert(node).second;
  };
  // A job's nodes start together, and the most urgent job's first.
  for (const auto& request : view_.requests) {
    Nodes nodes;
    for (const auto& name : request.given) {
      const auto node = without_machine_.find(name);
      if (node != without_machine_.end() && is_due(node->second)) nodes.push_back(node->second);
    }
    if (!nodes.empty()) serve(std::move(nodes), "for waiting jobs");
  }
  for (const Member* node : pass_.fleet.others()) {
    if (stock_of(*node) != nullptr && is_due(node))
      serve({node}, node->awaited ? "for waiting jobs" : "at an admin's request");
  }
  for (const auto& seat : pass_.seats) {
    const Worker& worker = *seat.worker;
    if (!worker.start_failed || worker.member == nullptr || !worker.member->awaited) continue;
    const NodeHealth::Wish& wish = pass_.fleet.node_health(worker.name).wish;
    const Remedy remedy = pass_.fleet.remedy_for(worker.name, *worker.rules, pass_.now);
    // A node that has registered cannot be started again under its job.
    if (remedy == Remedy::give_up || (worker.joined() && wish.job_must_stay))
      to_give_up_.push_back(worker.name);
    else if (remedy == Remedy::requeue || worker.joined())
      to_requeue_.push_back(worker.name);
  }
}

// Whether the wanted node is to be started now, if the limits allow.
bool NodePlanner::may_try(const Member& node) {
  const policy::Shape& shape = *offer_of(node).rules;
  const NodeHealth::Wish& wish = pass_.fleet.node_health(node.name).wish;
  // Its job has gone, or it is on its way down.
  const bool is_needless = !node.awaited && (wish.for_a_job || node.gate == Gate::closing);
  const Remedy remedy = is_needless ? Remedy::requeue : pass_.fleet.remedy_for(node.name, shape, pass_.now);
  if (remedy == Remedy::start && wish.failures > 0)
    pass_.reached(wish.first_tried_at + shape.scale_up.boot_timeout);
  if (remedy == Remedy::start && pass_.reached(wish.next_try_at)) return true;
  if (remedy != Remedy::start) (remedy == Remedy::requeue ? to_requeue_ : to_give_up_).push_back(node.name);
  held_[node.name] = Obstacle::backing_off;
  return false;
}

Obstacle NodePlanner::serve(Nodes nodes, std::string_view reason) {
  std::erase_if(nodes, [&](const Member* node) { return !may_try(*node); });
  // Such a job must not keep the room from others.
  const bool is_too_wide =
      nodes.size() > 1 && std::ssize(nodes) + std::ssize(immovable_) > pass_.plan.limits.max;
  const Obstacle obstacle = is_too_wide ? Obstacle::never_enough : take(left_, nodes);
  if (is_a_limit(obstacle)) make_room_for(nodes, {});
  for (const Member* node : nodes) {
    const Offer& offer = offer_of(*node);
    if (obstacle == Obstacle::none) soon_.take(offer);
    if (obstacle == Obstacle::none && left_.rate.admits(offer.shape)) {
      start(*node, reason);
      if (node->awaited)
        started_for_work_.push_back(static_cast<std::size_t>(&offer - market_.problem.offers.data()));
      continue;
    }
    held_[node->name] = obstacle == Obstacle::none ? Obstacle::per_minute : obstacle;
    // Slurm took it while it was open. In the queue, its job can take any node that comes free.
    const NodeHealth::Wish& wish = pass_.fleet.node_health(node->name).wish;
    if (node->awaited && !wish.job_must_stay && held_[node->name] != Obstacle::per_minute &&
        pass_.reached(std::min(wish.since, pass_.now) + offer.rules->scale_up.boot_timeout))
      to_requeue_.push_back(node->name);
  }
  return obstacle;
}

void NodePlanner::start(const Member& node, std::string_view reason) {
  taken_.insert(&node);
  pass_.start(offer_of(node).shape, node.name, reason);
}

// For a dry run: the cheapest nodes that have the cores for each job.
void NodePlanner::guess_wanted() {
  for (const auto& seeker : seekers_) {
    const auto stock = std::ranges::find_if(
        stocks_, [&](const Stock& each) { return !each.nodes.empty() && may_use(seeker, *each.offer); });
    if (stock == stocks_.end()) continue;
    for (auto count = nodes_to_fill(seeker, *stock); count > 0 && !stock->nodes.empty(); --count) {
      if (take(left_, {stock->nodes.front()}) != Obstacle::none) break;
      start(*stock->nodes.front(), "or whichever nodes Slurm picks, for waiting jobs");
      stock->nodes.erase(stock->nodes.begin());
    }
  }
}

void NodePlanner::serve_reservations() {
  for (auto& stock : stocks_) {
    std::erase_if(stock.nodes, [&](const Member* node) {
      if (node->power != Power::off || !is_reserved_now(pass_, *node, *stock.offer->rules)) return false;
      const Obstacle obstacle = take(left_, {node});
      if (is_a_limit(obstacle)) make_room_for({node}, {});
      if (obstacle != Obstacle::none) return false;
      soon_.take(*stock.offer);
      start(*node, "for a reservation");
      return true;
    });
  }
}

// Idle workers never block a start. None goes unless all the nodes then fit.
void NodePlanner::make_room_for(const Nodes& nodes, const Names& spared) {
  Room room = soon_;
  std::vector<bool> is_needed(room.by_shape.size());
  bool costs = false;
  for (const Member* node : nodes) {
    room.take(offer_of(*node));
    is_needed[offer_of(*node).shape] = true;
    costs = costs || offer_of(*node).spend > 0;
  }
  const auto lacks = [&](std::size_t shape) { return is_needed[shape] && room.by_shape[shape] < 0; };
  const auto lacks_money = [&] { return costs && room.spend < -1e-9; };
  std::vector<Seat*> leaving;
  for (Seat* seat : idle_ | std::views::reverse) {
    const Worker& worker = *seat->worker;
    if (worker.member == nullptr || stock_of(*worker.member) == nullptr || contains(spared, worker.name))
      continue;
    const Offer& offer = offer_of(*worker.member);
    const bool helps = room.workers < 0 || lacks(offer.shape) || (lacks_money() && offer.spend > 0);
    // The scheduler may be about to use it.
    if (!helps || !pass_.read_since(std::min(worker.idle_since, pass_.now) + view_.scheduling_time)) continue;
    room.take(offer, -1);
    leaving.push_back(seat);
  }
  const bool a_shape_lacks =
      std::ranges::any_of(nodes, [&](const Member* node) { return lacks(offer_of(*node).shape); });
  if (room.workers < 0 || lacks_money() || a_shape_lacks) return;
  soon_ = std::move(room);
  for (Seat* seat : leaving) seat->makes_room = true;
  std::erase_if(idle_, [](const Seat* seat) { return seat->makes_room; });
}

void NodePlanner::finish(const Packing& packing, std::string_view for_reserve) {
  // A closed node starts only once the others are closed to match.
  std::vector<std::pair<const Member*, std::string_view>> reserve;
  for (const auto& bin : std::span(packing.bins).subspan(started_for_work_.size())) {
    const std::size_t shape = market_.problem.offers[bin.offer].shape;
    const auto stock = std::ranges::find_if(stocks_, [&](const Stock& each) {
      return each.offer->shape == shape && each.offer->closed == Obstacle::none && !each.nodes.empty();
    });
    if (stock == stocks_.end() || !left_.rate.admits(shape)) continue;
    const Member* node = stock->nodes.front();
    stock->nodes.erase(stock->nodes.begin());
    left_.room.take(*stock->offer);
    if (!node->closed) taken_.insert(node);
    if (node->power == Power::off)
      reserve.emplace_back(node, bin.foreseen ? pass_.plan.foresights[shape].why_started : for_reserve);
  }
  tell_fates();
  const auto is_unready = [](const Stock& stock) { return stock.offer->closed == Obstacle::unready; };
  if (std::ranges::any_of(stocks_, is_unready)) return;
  if (pass_.conditions.retiring && pass_.fleet.workers().empty()) {
    if (view_.needs_release) request_upkeep(pass_, Verb::release);
    return;
  }
  if (view_.needs_repair) request_upkeep(pass_, Verb::repair);
  choose_open_nodes();
  ask_for_hints();
  const bool is_closed = close_the_rest();
  for (const auto& [node, reason] : reserve) {
    if (is_closed || !node->closed) start(*node, reason);
  }
  // Or the job would be given a node that is no better. That cannot wait for ever.
  if (!is_closed && pass_.fleet.upkeep(Verb::close).retry.failures == 0) return;
  if (!to_requeue_.empty()) request_upkeep(pass_, Verb::requeue, std::move(to_requeue_));
  if (!to_give_up_.empty()) request_upkeep(pass_, Verb::give_up, std::move(to_give_up_));
  Names unsettled;
  for (const Member* node : pass_.fleet.others()) {
    if (node->power == Power::unsettled && stock_of(*node) != nullptr && !pass_.policy.probe->own_scaler)
      unsettled.push_back(node->name);
  }
  if (!unsettled.empty()) request_upkeep(pass_, Verb::switch_off, std::move(unsettled));
}

void NodePlanner::tell_fates() {
  for (std::size_t i = 0; i < view_.requests.size(); ++i) {
    Fate& fate = pass_.plan.fates[i];
    for (const auto& name : view_.requests[i].given) {
      if (const auto held = held_.find(name); held != held_.end()) fate.obstacle = held->second;
    }
    if (view_.requests[i].given.empty() && fate.obstacle == Obstacle::none) fate.obstacle = Obstacle::no_node;
    (fate.obstacle == Obstacle::none ? fate.on_starting : fate.unmet) = pass_.observation.demand[i].count;
  }
  for (const auto& seeker : seekers_) {
    Obstacle& nearest = pass_.plan.fates[seeker.index].obstacle;
    for (const auto& stock : stocks_) {
      if (stock.nodes.empty() || !seeker.request->kinds[stock.offer->kind]) continue;
      Obstacle obstacle = obstacle_to(*stock.offer, left_.room);
      if (obstacle == Obstacle::none && !left_.rate.allows(stock.offer->shape))
        obstacle = Obstacle::per_minute;
      if (obstacle == Obstacle::none)
        obstacle = may_use(seeker, *stock.offer) ? Obstacle::scheduler : Obstacle::grace;
      if (obstacle == Obstacle::scheduler && seeker.request->nodes > left_.room.workers)
        obstacle = Obstacle::pool_max;
      nearest = std::max(nearest, obstacle);
    }
  }
  for (const auto& [name, health] : pass_.fleet.node_healths()) {
    if (!health.quarantine.holds(pass_.now)) continue;
    pass_.plan.notices.push_back(
        {"quarantine " + name,
         fmt::format("{} is quarantined for {}, as it {}", name,
                     format_duration(health.quarantine.until - pass_.now), health.problem)});
  }
}

}  // namespace ebb::plan
