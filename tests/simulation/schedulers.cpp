// The schedulers: Dask with its drain, and one that picks nodes and has power states, as Slurm does.
#include <ranges>

#include "ebb/model/failure.hpp"
#include "world.hpp"

namespace ebb::test {
namespace {

namespace event = engine::event;

constexpr Duration poll_interval = 100ms;

// Returns whether the worker has left.
bool hand_over_results(sim::Scheduler& scheduler, sim::Scheduler::Node& node) {
  if (node.member.holds_results) {
    const auto taker = std::ranges::find_if(scheduler.nodes(), [](const auto& entry) {
      return entry.second->member.joined && entry.second->member.gate <= Gate::open;
    });
    if (taker == scheduler.nodes().end()) {
      scheduler.set_gate(node, Gate::open);
      return false;
    }
    taker->second->member.holds_results = true;
  }
  scheduler.take_down(node);
  return true;
}

}  // namespace

void World::advance(Cluster& cluster) {
  sim::Scheduler& scheduler = cluster.scheduler;
  if (scheduler.advance(now)) note_use(cluster);
  for (const auto& [name, node] : scheduler.nodes()) {
    Member& member = node->member;
    member.holds_results =
        keeps_results && cluster.layout != Layout::fixed_nodes && (member.busy || member.holds_results);
    // A node that is to be powered down goes once it has no job.
    if (member.gate != Gate::closing || member.busy) continue;
    scheduler.take_down(*node);
    scheduler.set_power(*node, member.marked ? Power::on : Power::unsettled);
    scheduler.set_gate(*node, member.marked ? Gate::drained : Gate::open);
    tell_of_news(cluster);
  }
  cluster.has_news = false;
}

void World::tell_of_news(Cluster& cluster) {
  cluster.has_news = true;
  if (std::exchange(cluster.will_tell, true)) return;
  after(poll_interval, [&] {
    cluster.will_tell = false;
    for (auto& daemon : daemons) {
      for (const auto& [pool, name] : cluster_names_) {
        if (clusters.contains(name) && &clusters.at(name) == &cluster && daemon.views.contains(pool))
          answer({&daemon, daemon.process, pool}, 0s, event::Changed{});
      }
    }
  });
}

// The scheduler answers at some time during the read.
void World::read(const Caller& caller, engine::CallId id) {
  caller.view().latest_read = id;
  after(1ms + up_to(latency), [=, this] {
    if (!caller.lives() || !caller.view().policy) return;
    const bool is_silent = !reaches_scheduler(caller) || !cluster(caller.pool).exists;
    event::Polled polled{id, event::Polled::Failed{"it broke", is_silent}, long_ago, read_every};
    if (!is_silent && !faulty()) polled.result = observe(caller);
    in_daemon(caller, 1ms + up_to(latency), [=, this, seen_at = now] {
      Daemon::View& view = caller.view();
      if (view.latest_read != id) return;
      const auto* seen = std::get_if<Observation>(&polled.result);
      view.is_blind = seen == nullptr;
      if (seen != nullptr) {
        view.usage = seen->usage.value_or(Usage());
        view.read_at = seen_at;
        view.members = seen->members | std::views::transform(&Member::name) | std::ranges::to<std::set>();
      }
      send(*caller.daemon, {caller.pool, polled});
    });
  });
}

Observation World::observe(const Caller& caller) {
  Cluster& its = cluster(caller.pool);
  advance(its);
  Observation seen = its.scheduler.observe(now, false);
  for (auto& member : seen.members) member.heard_at = member.joined && omission_rate == 0 ? now : long_ago;
  if (its.layout == Layout::fixed_nodes) {
    seen.nodes.shows_plans = its.shows_plans;
    seen.nodes.needs_release = std::ranges::any_of(seen.members, &Member::closed);
    if (its.shows_plans) seen.nodes.renew_closure_at = long_ago;
    return seen;
  }
  seen.usage = its.usage();
  seen.drain = its.layout == Layout::dask_with_plugin ? Drain::removes_and_bars : Drain::removes;
  seen.kinds.clear();
  for (const auto& shape : caller.view().policy->shapes) seen.kinds.push_back({shape.name, shape.size});
  std::erase_if(seen.members, [](const Member& member) { return !member.joined; });
  for (auto& member : seen.members) {
    member.kind.reset();
    if (!machines.contains(member.name) || machines.at(member.name).pool != caller.pool)
      member.gate = member.gate == Gate::drained ? Gate::fenced : Gate::none;
  }
  return seen;
}

// A call that fails may still have its effect.
void World::tell_scheduler(const Caller& caller, const Call& call) {
  in_daemon(caller, 1ms + up_to(latency), [=, this] {
    Cluster& its = cluster(caller.pool);
    const bool is_reached = reaches_scheduler(caller) && its.exists;
    // Only a scheduler that picks nodes has anything to forget, so no other is asked.
    const bool is_needless = call.verb == Verb::forget && its.layout != Layout::fixed_nodes;
    const bool works = (is_reached && !faulty() && (!on_call || on_call(call.verb))) || is_needless;
    event::Answered reply{call.id, call.verb, is_upkeep(call.verb) ? Names() : call.workers,
                          works ? std::nullopt : std::optional("it broke")};
    const bool has_effect = works || (is_reached && faulty());
    const bool sets_closure = call.verb == Verb::close || call.verb == Verb::release;
    if (has_effect && (sets_closure || call.verb == Verb::ask_plans)) its.shows_plans = !sets_closure;
    for (const auto& [name, node] : its.scheduler.nodes()) {
      if (has_effect && sets_closure) its.scheduler.set_closed(*node, contains(call.workers, name));
    }
    for (const auto& name : call.workers) {
      if (!has_effect || sets_closure) break;
      if (its.layout == Layout::fixed_nodes)
        update_node(its, call.verb, *its.scheduler.find(name));
      else if (update_worker(its, call.verb, name) && works)
        reply.refusals.push_back({name});
    }
    its.has_news = true;
    answer(caller, 1ms + up_to(latency), std::move(reply));
  });
}

bool World::update_worker(Cluster& cluster, Verb verb, const std::string& name) {
  auto* node = cluster.scheduler.find(name);
  if (node == nullptr || !node->member.joined) {
    if (verb == Verb::drain && cluster.layout == Layout::dask_with_plugin) cluster.barred.insert(name);
    return false;
  }
  if (verb == Verb::forget) return false;
  cluster.scheduler.set_gate(*node, verb == Verb::drain ? Gate::drained : Gate::open);
  return verb == Verb::drain && !node->member.busy && !hand_over_results(cluster.scheduler, *node);
}

// The prolog keeps jobs off a node until its start is known to have succeeded.
void World::join_if_ready(Cluster& cluster, sim::Scheduler::Node& node) {
  const Member& member = node.member;
  const auto machine = machines.find(member.name);
  if (machine != machines.end() && machine->second.has_booted && !member.starting &&
      member.gate != Gate::drained && member.power != Power::unsettled)
    cluster.scheduler.bring_up(node);
}

void World::update_node(Cluster& cluster, Verb verb, sim::Scheduler::Node& node) {
  sim::Scheduler& scheduler = cluster.scheduler;
  Member& member = node.member;
  switch (verb) {
    case Verb::reserve:
      member.marked = member.starting = true;
      if (member.power == Power::off) scheduler.set_power(node, Power::wanted);
      break;
    case Verb::admit:
      member.starting = false;
      join_if_ready(cluster, node);
      break;
    case Verb::requeue:
    case Verb::give_up:
      scheduler.requeue(node);
      [[fallthrough]];
    case Verb::drain:
      member.marked = member.marked || verb == Verb::drain;
      if (member.gate == Gate::open) scheduler.set_gate(node, Gate::closing);
      break;
    case Verb::forget:
      member.marked = member.starting = false;
      if (member.power != Power::on) break;
      scheduler.take_down(node);
      scheduler.set_power(node, Power::unsettled);
      scheduler.set_gate(node, Gate::open);
      break;
    case Verb::switch_off:
      if (member.power == Power::unsettled) scheduler.set_power(node, Power::off);
      break;
    default:
      throw Failure("no such update of a node");
  }
}

// A scheduler that was not discovered outlives its clean-up. The command goes on if its daemon is killed.
void World::remove_cluster(const Caller& caller, const Call& call) {
  const bool removes = call.verb == Verb::remove;
  if (removes) {
    check_removal(caller);
    commit(*caller.daemon);
    cluster(caller.pool).doomed_as = caller.view().usage.signature;
  }
  after(call_time(), [=, this] {
    Cluster& its = cluster(caller.pool);
    const bool works = !faulty() && (!on_call || on_call(call.verb));
    if (works && removes) its.removed_as = its.doomed_as;
    if (works && removes && its.layout == Layout::discovered) delete_cluster(caller.pool);
    answer(caller, 1ms,
           event::Answered{call.id, call.verb, {}, works ? std::nullopt : std::optional("it broke")});
  });
}

}  // namespace ebb::test
