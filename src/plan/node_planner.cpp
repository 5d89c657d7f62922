// Which nodes start, where the scheduler picks them.
#include "node_planner.hpp"

#include <ranges>

namespace ebb::plan {
namespace {

bool is_a_limit(Obstacle obstacle) {
  return obstacle == Obstacle::pool_max || obstacle == Obstacle::shape_max || obstacle == Obstacle::budget;
}

}  // namespace

void request_upkeep(const Situation& situation, Plan& plan, Verb verb, Names nodes) {
  const Calls calls = situation.experience.calls_of(verb);
  if (calls.awaited == 0 && plan.timers.await(calls.retry.until) && plan.timers.await_read(calls.settled_at))
    plan.upkeep.emplace_back(verb, std::move(nodes));
}

Plan plan_nodes(const Situation& situation, Draft draft) {
  return NodePlanner(situation, std::move(draft)).make();
}

NodePlanner::NodePlanner(const Situation& situation, Draft draft)
    : situation_(situation),
      draft_(std::move(draft)),
      view_(situation.observation.nodes),
      left_{draft_.problem.room, StartRate(situation, plan_)} {}

Plan NodePlanner::make() && {
  plan_.demand.resize(situation_.observation.demand.size());
  find_off_nodes();
  find_jobs();
  serve_scheduler();
  draft_ = follow_forecasts(situation_, add_reserve(situation_, expect_jobs(situation_, std::move(draft_))));
  finish();
  plan_.search = std::move(search_);
  return std::move(plan_);
}

// Whether a reservation is about to begin on the node, or has only just.
bool NodePlanner::is_reserved_now(const Member& node, const policy::Shape& shape) {
  return node.reserved_from != never && timers_.await(node.reserved_from - shape.scale_up.boot_timeout) &&
         !timers_.await(node.reserved_from + shape.scale_down.grace);
}

void NodePlanner::find_off_nodes() {
  for (auto& offer : draft_.problem.offers) groups_.push_back({&offer});
  std::ranges::stable_sort(groups_, {}, [](const OffNodes& group) { return group.offer->price; });
  group_of_kind_.resize(situation_.observation.kinds.size());
  for (auto& group : groups_) group_of_kind_[group.offer->kind] = &group;

  for (const auto& member : situation_.observation.members) {
    if (OffNodes* group = group_of(member); group != nullptr && member.busy) ++group->busy;
  }
  for (const auto& worker : situation_.workers) {
    const Member* node = worker.member;
    if (node == nullptr || group_of(*node) == nullptr) continue;
    with_machine_.emplace(node->name, node);
    if (node->exemption != Exemption::none || node->gate == Gate::fenced) immovable_.push_back(node);
  }
  for (const Member* node : situation_.others) {
    OffNodes* group = group_of(*node);
    if (group == nullptr) ++foreign_nodes_;
    if (group == nullptr || node->power == Power::on) continue;
    without_machine_.emplace(node->name, node);
    if (node->power != Power::wanted && node->gate != Gate::fenced &&
        timers_.await(health_.node(node->name).quarantine.until))
      group->nodes.push_back(node);
  }
  if (!situation_.policy.probe->own_scaler) return;
  // The scheduler takes its own time over those that it is still powering down.
  for (auto& group : groups_)
    std::ranges::stable_partition(group.nodes, [](const Member* node) { return node->power == Power::off; });
}

NodePlanner::OffNodes* NodePlanner::group_of(const Member& node) const {
  return node.kind ? group_of_kind_[*node.kind] : nullptr;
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
    if (node == nodes.front() && !trial.rate.await(offer.shape)) return Obstacle::per_minute;
    trial.room.take(offer);
    if (node->power != Power::wanted) trial.rate.take(offer.shape);
  }
  allowance = std::move(trial);
  return Obstacle::none;
}

void NodePlanner::serve_scheduler() {
  keep_asked_for();
  idle_ = unclaimed(plan_);
  std::erase_if(idle_, [](const Verdict* verdict) { return verdict->is_wanted(); });
  sort_best_first(idle_);
  for (const Verdict* verdict : idle_) {
    if (verdict->worker->joined()) idle_since_ = std::min(idle_since_, verdict->worker->idle_since);
  }
  update_hints();
  soon_ = left_.room;
  for (const auto& verdict : plan_.verdicts) {
    const Worker& worker = *verdict.worker;
    const bool going = worker.state != WorkerState::gone && verdict.is_going();
    if (going && !worker.busy && worker.member != nullptr && group_of(*worker.member) != nullptr)
      soon_.take(offer_of(*worker.member), -1);
  }
  serve_wanted();
  serve_reservations();
  if (!view_.wants_nodes) guess_wanted();

  Packing& packing = draft_.packing;
  packing.room = left_.room;
  for (const Member* node : hold_room_for_first_job()) packing.room.take(offer_of(*node));
  if (std::ranges::any_of(held_, [](const auto& entry) { return is_a_limit(entry.second); }))
    packing.room.workers = 0;
  std::vector<int> off(situation_.policy.shapes.size());
  for (const auto& group : groups_) {
    if (group.offer->closed == Obstacle::none)
      off[group.offer->shape] += static_cast<int>(group.nodes.size());
  }
  for (std::size_t i = 0; i < off.size(); ++i)
    packing.room.by_shape[i] = std::min(packing.room.by_shape[i], off[i]);
}

// The workers that someone other than a job wants up.
void NodePlanner::keep_asked_for() {
  for (auto& verdict : plan_.verdicts) {
    const Worker& worker = *verdict.worker;
    if (worker.member == nullptr) continue;
    if (worker.member->exemption == Exemption::configured) verdict.kept = Cause::exempt;
    if (is_reserved_now(*worker.member, *worker.shape)) verdict.kept = Cause::kept_for_reservation;
    if (worker.was_woken && (worker.is_starting() ||
                             !timers_.await(situation_.idle_since(worker) + worker.shape->scale_down.grace)))
      verdict.kept = Cause::kept_on_request;
  }
}

void NodePlanner::serve_wanted() {
  std::unordered_set<const Member*> served;
  const auto is_due = [&](const Member* node) {
    return node->power == Power::wanted && served.insert(node).second;
  };
  const auto due_for = [&](const NodeRequest& request) {
    Nodes nodes;
    for (const auto& name : request.given) {
      const auto node = without_machine_.find(name);
      if (node != without_machine_.end() && is_due(node->second)) nodes.push_back(node->second);
    }
    return nodes;
  };
  // A job's nodes start together, and the most urgent job's first.
  for (const auto& request : view_.requests) {
    if (request.given.empty() || situation_.spent_budget(request.submitter) != nullptr) continue;
    if (Nodes nodes = due_for(request); !nodes.empty()) serve(std::move(nodes), {Cause::for_work});
  }
  // Only jobs with a spent budget wait for the rest.
  for (const auto& [request, demand] : std::views::zip(view_.requests, situation_.observation.demand))
    withhold(due_for(request), demand.id);
  for (const Member* node : situation_.others) {
    if (group_of(*node) != nullptr && is_due(node))
      serve({node}, {node->awaited ? Cause::for_work : Cause::for_admin});
  }
  for (const auto& verdict : plan_.verdicts) {
    const Worker& worker = *verdict.worker;
    if (!worker.start_failed || worker.member == nullptr || !worker.member->awaited) continue;
    const NodeHealth::Wish& wish = health_.node(worker.name).wish;
    const Remedy remedy = health_.remedy_for(worker.name, *worker.shape, now_);
    // A node that has registered, or may do so at any moment, cannot be started again under its job.
    const bool was_admitted = worker.state < WorkerState::stopping && timers_.await_read(wish.next_try_at) &&
                              !worker.member->starting;
    if (remedy == Remedy::give_up || (worker.joined() && wish.job_must_stay))
      to_give_up_.emplace_back(worker.name);
    else if (remedy == Remedy::requeue || worker.joined() || (was_admitted && !wish.job_must_stay))
      to_requeue_.emplace_back(worker.name);
  }
}

void NodePlanner::withhold(const Nodes& nodes, const std::string& job) {
  for (const Member* node : nodes) {
    held_[node->name] = Obstacle::payer_budget;
    // Unless it is held, it would be given the next node at once.
    const bool is_held = view_.remarks && view_.remarks->contains(job) && view_.remarks->at(job).holds;
    if (is_held && !health_.node(node->name).wish.job_must_stay) to_requeue_.push_back(node->name);
  }
}

// Whether the wanted node is to be started now, if the limits allow.
bool NodePlanner::may_try(const Member& node) {
  const policy::Shape& shape = *offer_of(node).rules;
  const NodeHealth::Wish& wish = health_.node(node.name).wish;
  // Its job has gone, or it is on its way down.
  const bool is_needless = !node.awaited && (wish.for_a_job || node.gate == Gate::closing);
  const Remedy remedy = is_needless ? Remedy::requeue : health_.remedy_for(node.name, shape, now_);
  if (remedy == Remedy::start && wish.failures > 0)
    timers_.await(wish.first_tried_at + shape.scale_up.boot_timeout);
  if (remedy == Remedy::start && timers_.await(wish.next_try_at)) return true;
  if (remedy != Remedy::start) (remedy == Remedy::requeue ? to_requeue_ : to_give_up_).push_back(node.name);
  held_[node.name] = Obstacle::backing_off;
  return false;
}

Obstacle NodePlanner::serve(Nodes nodes, const Reason& reason) {
  std::erase_if(nodes, [&](const Member* node) { return !may_try(*node); });
  // Such a job must not keep the room from others.
  const bool is_too_wide =
      nodes.size() > 1 && std::ssize(nodes) + std::ssize(immovable_) > situation_.limits.max;
  const Obstacle obstacle = is_too_wide ? Obstacle::never_enough : take(left_, nodes);
  if (is_a_limit(obstacle)) make_room_for(nodes, {});
  for (const Member* node : nodes) {
    const Offer& offer = offer_of(*node);
    if (obstacle == Obstacle::none) soon_.take(offer);
    if (obstacle == Obstacle::none && left_.rate.admits(offer.shape)) {
      start(*node, reason);
      const auto index = static_cast<std::size_t>(&offer - draft_.problem.offers.data());
      if (node->awaited)
        draft_.packing.bins.push_back({.name = {}, .free = {}, .used = true, .offer = index});
      continue;
    }
    held_[node->name] = obstacle == Obstacle::none ? Obstacle::per_minute : obstacle;
    // The scheduler took it while it was open. In the queue, its job can take any node that comes free.
    const NodeHealth::Wish& wish = health_.node(node->name).wish;
    if (node->awaited && !wish.job_must_stay && held_[node->name] != Obstacle::per_minute &&
        timers_.await(std::min(wish.since, now_) + offer.rules->scale_up.boot_timeout))
      to_requeue_.push_back(node->name);
  }
  return obstacle;
}

void NodePlanner::start(const Member& node, const Reason& reason) {
  taken_.insert(&node);
  plan_.starts.push_back({offer_of(node).shape, node.name, reason});
}

// For a dry run: the cheapest nodes that have the cores for each job.
void NodePlanner::guess_wanted() {
  for (const auto& job : jobs_) {
    const auto group = std::ranges::find_if(
        groups_, [&](const OffNodes& each) { return !each.nodes.empty() && may_use(job, *each.offer); });
    if (group == groups_.end()) continue;
    for (auto count = nodes_to_fill(job, *group); count > 0 && !group->nodes.empty(); --count) {
      if (take(left_, {group->nodes.front()}) != Obstacle::none) break;
      start(*group->nodes.front(), {Cause::for_guess});
      group->nodes.erase(group->nodes.begin());
    }
  }
}

void NodePlanner::serve_reservations() {
  for (auto& group : groups_) {
    std::erase_if(group.nodes, [&](const Member* node) {
      if (node->power != Power::off || !is_reserved_now(*node, *group.offer->rules)) return false;
      const Obstacle obstacle = take(left_, {node});
      if (is_a_limit(obstacle)) make_room_for({node}, {});
      if (obstacle != Obstacle::none) return false;
      soon_.take(*group.offer);
      start(*node, {Cause::for_reservation});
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
  std::vector<Verdict*> leaving;
  for (Verdict* verdict : idle_ | std::views::reverse) {
    const Worker& worker = *verdict->worker;
    if (worker.member == nullptr || group_of(*worker.member) == nullptr || contains(spared, worker.name))
      continue;
    const Offer& offer = offer_of(*worker.member);
    const bool helps = room.workers < 0 || lacks(offer.shape) || (lacks_money() && offer.spend > 0);
    // The scheduler may be about to use it.
    if (!helps || !timers_.await_read(situation_.idle_since(worker) + view_.scheduling_time)) continue;
    room.take(offer, -1);
    leaving.push_back(verdict);
  }
  const bool a_shape_lacks =
      std::ranges::any_of(nodes, [&](const Member* node) { return lacks(offer_of(*node).shape); });
  if (room.workers < 0 || lacks_money() || a_shape_lacks) return;
  soon_ = std::move(room);
  for (Verdict* verdict : leaving) verdict->makes_room = true;
  std::erase_if(idle_, [](const Verdict* verdict) { return verdict->makes_room; });
}

void NodePlanner::finish() {
  // A closed node starts only once the others are closed to match.
  std::vector<std::pair<const Member*, Reason>> reserve;
  for (const auto& bin : draft_.new_bins()) {
    if (bin.used) continue;
    const std::size_t shape = draft_.problem.offers[bin.offer].shape;
    const auto group = std::ranges::find_if(groups_, [&](const OffNodes& each) {
      const bool suits =
          bin.expected.empty() ? each.offer->shape == shape : each.offer == &draft_.problem.offers[bin.offer];
      return suits && each.offer->closed == Obstacle::none && !each.nodes.empty();
    });
    if (group == groups_.end() || !left_.rate.admits(shape)) continue;
    const Member* node = group->nodes.front();
    group->nodes.erase(group->nodes.begin());
    left_.room.take(*group->offer);
    if (!node->closed) taken_.insert(node);
    if (node->power == Power::off) reserve.emplace_back(node, draft_.reason_for(bin));
  }
  describe_demand();
  const auto is_unready = [](const OffNodes& group) { return group.offer->closed == Obstacle::unready; };
  if (std::ranges::any_of(groups_, is_unready)) return;
  if (situation_.retiring && situation_.workers.empty()) {
    if (view_.needs_release) request_upkeep(situation_, plan_, Verb::release);
    return;
  }
  if (view_.needs_repair) request_upkeep(situation_, plan_, Verb::repair);
  choose_open_nodes();
  ask_for_hints();
  const bool is_closed = close_the_rest();
  for (const auto& [node, reason] : reserve) {
    if (is_closed || !node->closed) start(*node, reason);
  }
  // Or the job would be given a node that is no better. That cannot wait for ever.
  if (!is_closed && situation_.experience.calls_of(Verb::close).retry.failures == 0) return;
  if (!to_requeue_.empty()) request_upkeep(situation_, plan_, Verb::requeue, std::move(to_requeue_));
  if (!to_give_up_.empty()) request_upkeep(situation_, plan_, Verb::give_up, std::move(to_give_up_));
  Names unsettled;
  for (const Member* node : situation_.others) {
    if (node->power == Power::unsettled && group_of(*node) != nullptr && !situation_.policy.probe->own_scaler)
      unsettled.push_back(node->name);
  }
  if (!unsettled.empty()) request_upkeep(situation_, plan_, Verb::switch_off, std::move(unsettled));
}

void NodePlanner::describe_demand() {
  for (std::size_t i = 0; i < view_.requests.size(); ++i) {
    DemandStatus& status = plan_.demand[i];
    for (const auto& name : view_.requests[i].given) {
      if (const auto held = held_.find(name); held != held_.end()) status.obstacle = held->second;
    }
    if (view_.requests[i].given.empty() && status.obstacle == Obstacle::none)
      status.obstacle = Obstacle::no_node;
    (status.obstacle == Obstacle::none ? status.on_starting : status.unmet) =
        situation_.observation.demand[i].count;
  }
  for (const auto& job : jobs_) {
    Obstacle& nearest = plan_.demand[job.index].obstacle;
    for (const auto& group : groups_) {
      if (group.nodes.empty() || !job.request->kinds[group.offer->kind]) continue;
      Obstacle obstacle = obstacle_to(*group.offer, left_.room);
      if (obstacle == Obstacle::none && !left_.rate.await(group.offer->shape))
        obstacle = Obstacle::per_minute;
      if (obstacle == Obstacle::none)
        obstacle = may_use(job, *group.offer) ? Obstacle::scheduler : Obstacle::grace;
      if (obstacle == Obstacle::scheduler && job.request->nodes > left_.room.workers)
        obstacle = Obstacle::pool_max;
      nearest = std::max(nearest, obstacle);
    }
  }
}

}  // namespace ebb::plan
