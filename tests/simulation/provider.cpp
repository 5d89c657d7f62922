// The machines, and the commands that start, stop and list them. Starts and stops go on if their daemon is
// killed.
#include "ebb/model/naming.hpp"
#include "world.hpp"

namespace ebb::test {
namespace {

using Outcome = StartResult::Outcome;

}  // namespace

void World::start(const Caller& caller, const Call& call, const std::string& name) {
  if (!caller.daemon->durable.pools.at(caller.pool).workers.contains(name))
    throw Failure("started {} before storing the intent", name);
  if (starting_.contains(name)) end_start(name, Outcome::failed);
  starting_[name] = {starts.size(), caller.pool, caller.daemon->host, region_of(*call.scaler), {}};
  resume_start(caller, call, name);
  const Machine machine{caller.pool, call.shape->name, region_of(*call.scaler), now, caller.daemon->store_id};
  after(call_time(), [=, this, number = starts.size(), size = call.shape->size] {
    if (!starting_.contains(name) || starting_.at(name).number != number) return;
    // One that a lie has left in another region is now beyond all reach.
    if (machines.contains(name) && machines.at(name).region != machine.region) lose(name);
    Outcome outcome = Outcome::accepted;
    if (faulty())
      outcome = std::array{Outcome::failed, Outcome::no_capacity, Outcome::throttled}.at(random_() % 3);
    if (on_start) outcome = on_start(machine.shape);
    // A start that fails may still have made its machine, and one that succeeds may be lost.
    if (outcome == Outcome::failed || (outcome == Outcome::accepted && !faulty()))
      make_machine(name, machine, size);
    end_start(name, outcome);
  });
  starts.push_back(now);
}

// Only a daemon of the same machine can find a command that is under way.
void World::resume_start(const Caller& caller, const Call& call, const std::string& name) {
  const auto report = [=, this, id = call.id](Outcome outcome) {
    answer(caller, 1ms, engine::event::Launched{id, {{name, outcome, "refused"}}});
  };
  if (starting_.contains(name) && starting_.at(name).host == caller.daemon->host)
    starting_.at(name).waiters.emplace_back(report);
  else
    report(Outcome::unknown);
}

void World::end_start(const std::string& name, Outcome outcome) {
  const auto ended = starting_.extract(name);
  for (const auto& report : ended.mapped().waiters) report(outcome);
}

void World::make_machine(const std::string& name, Machine machine, Resources size) {
  Cluster& its = cluster(machine.pool);
  machine.made_at = now;
  const auto remembers = [&](const Daemon& daemon) {
    return daemon.store_id == machine.store && daemon.store.pools.contains(machine.pool) &&
           daemon.store.pools.at(machine.pool).workers.contains(name);
  };
  if (std::ranges::none_of(daemons, remembers)) machine.store = 0;
  if (!its.exists || !machines.emplace(name, machine).second) return;
  if (its.scheduler.find(name) == nullptr) {
    const auto& kinds = its.scheduler.kinds();
    its.scheduler.add(name,
                      static_cast<std::size_t>(std::ranges::find(kinds, size, &Kind::size) - kinds.begin()),
                      Gate::open, now);
  }
  after(boot, [=, this, &its] {
    if (!machines.contains(name) || machines.at(name).made_at != machine.made_at || its.barred.contains(name))
      return;
    machines.at(name).has_booted = true;
    auto& node = *its.scheduler.find(name);
    if (its.layout == Layout::fixed_nodes)
      join_if_ready(its, node);
    else
      its.scheduler.bring_up(node);
    tell_of_news(its);
  });
}

void World::lose(const std::string& name) {
  const auto machine = machines.extract(name);
  if (!machine) return;
  removed_.emplace(now, Removed{machine.key(), machine.mapped()});
  Cluster& its = cluster(machine.mapped().pool);
  auto& node = *its.scheduler.find(machine.key());
  if (its.layout != Layout::fixed_nodes)
    its.scheduler.remove(node);
  else if (node.member.joined)
    its.scheduler.take_down(node);
  tell_of_news(its);
}

void World::stop(const Caller& caller, const Call& call, const std::string& name) {
  check_stop(caller, call, name);
  caller.daemon->doubted.insert(name);
  const auto machine = machines.find(name);
  const bool finds_it = machine != machines.end() && machine->second.region == region_of(*call.scaler);
  const Instant made_at = finds_it ? machine->second.made_at : never;
  if (finds_it) machine->second.is_stopping = true;
  after(call_time(), [=, this, id = call.id] {
    const bool worked = !faulty() && (!on_call || on_call(Verb::stop));
    if (const auto found = machines.find(name); found != machines.end() && found->second.made_at == made_at) {
      found->second.is_stopping = false;
      // It may succeed without effect, and fail after its effect.
      if (worked != chance(fault_rate / 2)) {
        ++stops;
        lose(name);
      } else if (worked) {
        note("-- the stop of " + name + " has no effect");
        found->second.store = 0;
      }
    }
    answer(
        caller, 1ms,
        engine::event::Answered{id, Verb::stop, {name}, worked ? std::nullopt : std::optional("it broke")});
  });
}

// As things were a while ago, with the calls that are under way.
void World::list(const Caller& caller, const engine::effect::List& list) {
  const Instant then = now - up_to(list_lag);
  const std::string region = region_of(*list.scaler);
  const auto is_here = [&](const Machine& machine) {
    return machine.pool == caller.pool && machine.region == region;
  };
  std::map<std::string, Listed> all{{"stranger", {"stranger"}}};
  const bool tells_ends = cluster(caller.pool).layout != Layout::fixed_nodes && chance(0.5);
  for (auto gone = removed_.upper_bound(then - 1min); gone != removed_.end(); ++gone) {
    const auto& [name, machine] = gone->second;
    if (is_here(machine) && machine.made_at <= then && (gone->first > then || tells_ends))
      all[name] = {.name = name, .ended = gone->first <= then};
  }
  for (const auto& [name, start] : starting_) {
    if (start.pool == caller.pool && start.host == caller.daemon->host && start.region == region)
      all[name] = {.name = name, .provisional = true};
  }
  for (const auto& [name, machine] : machines) {
    if (!is_here(machine)) continue;
    if (!machine.is_stopping && (machine.made_at > then || chance(omission_rate)))
      caller.daemon->doubted.insert(name);
    else
      all[name] = {.name = name, .provisional = machine.made_at > then, .stopping = machine.is_stopping};
    if (all.contains(name) && !all[name].ended && chance(fault_rate / 10)) {
      all[name].must_leave = "it is being taken back";
      all[name].leave_by = now + 2min;
    }
  }
  // As for pods, the provider can be asked about each.
  for (const auto& name : list.expected) {
    if (cluster(caller.pool).layout == Layout::discovered && !machines.contains(name))
      all.try_emplace(name, Listed{.name = name, .ended = true, .vanished = true});
  }
  engine::event::Listing listing{list.id, {}, faulty() ? std::optional("it broke") : std::nullopt};
  for (auto& [name, entry] : all) listing.listed.push_back(std::move(entry));
  answer(caller, 1ms + up_to(latency), std::move(listing));
}

bool World::is_listed_by_the_policy(const Machine& machine) const {
  const auto entry = std::ranges::find(policy_.pools, entry_of(machine.pool), &policy::Pool::name);
  if (entry == policy_.pools.end()) return false;
  const policy::Pool& pool = **entry;
  // A node is adopted from its scheduler, with the scaler of its shape.
  if (pool.probe->picks_nodes)
    return region_of(*pool.scalers[pool.find_shape(machine.shape)->scaler]) == machine.region;
  return std::ranges::any_of(pool.scalers,
                             [&](const auto& scaler) { return region_of(*scaler) == machine.region; });
}

void World::remove_orphans() {
  for (const auto& [name, machine] : std::map(machines)) {
    const Daemon* actor = actor_of(machine.pool);
    if (is_listed_by_the_policy(machine) || (actor != nullptr && actor->store_id == machine.store)) continue;
    note("-- an admin removes " + name);
    lose(name);
  }
}

}  // namespace ebb::test
