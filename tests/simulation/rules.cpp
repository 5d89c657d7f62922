// The safety rules, checked against what is true and not against what the engine believes.
#include "ebb/model/failure.hpp"
#include "ebb/model/naming.hpp"
#include "world.hpp"

namespace ebb::test {

void World::check_call(const Caller& caller, const Call& call) {
  if (contains(call.workers, "stranger")) throw Failure("touched a worker that is not ours");
  const std::string entry(entry_of(caller.pool));
  for (const auto& other : daemons) {
    if (&other == caller.daemon || !other.engine || other.engine->policy_of(caller.pool) == nullptr) continue;
    // What needs no read, such as the stop of a machine that has ended, may be done twice.
    const bool sees = !other.engine->activity(caller.pool).blind && !caller.view().is_blind;
    if (sees && other.engine->acts_on(entry, now) && caller.daemon->engine->acts_on(entry, now))
      throw Failure("two daemons act on {}", caller.pool);
  }
  const bool is_node = cluster(caller.pool).layout == Layout::fixed_nodes;
  if (call.verb != (is_node ? Verb::reserve : Verb::start)) return;
  if (caller.view().is_blind) throw Failure("started {} while blind", call.workers.front());
  check_limits(caller, call);
}

// The store is checked in turn, against the machines that exist.
void World::check_limits(const Caller& caller, const Call& call) const {
  const policy::Pool& pool = *caller.view().policy;
  const Daemon& daemon = *caller.daemon;
  const std::string& shape = daemon.store.pools.at(caller.pool).workers.at(call.workers.front()).record.shape;
  int in_entry = 0;
  int alike = 0;
  double spend = 0;
  for (const auto& [name, stored] : daemon.store.pools) {
    if (daemon.engine->policy_of(name) == nullptr) continue;
    for (const auto& [worker, its] : stored.workers) {
      in_entry += entry_of(name) == entry_of(caller.pool) ? 1 : 0;
      alike += name == caller.pool && its.record.shape == shape ? 1 : 0;
      const auto prices = daemon.engine->prices(entry_of(name), its.record.shape);
      spend += prices ? per_hour(prices->at(0).value_or(0)) : 0;
    }
  }
  if (in_entry > policy::limits_at(pool, moment().wall).max || alike > pool.find_shape(shape)->max)
    throw Failure("started {} above a limit", call.workers.front());
  for (const auto& budget : daemon.engine->budgets("", moment())) {
    if (!budget.adds_up() && spend > budget.amount + 1e-9)
      throw Failure("started {} above the budget", call.workers.front());
  }
}

void World::check_stop(const Caller& caller, const Call& call, const std::string& name) {
  const auto machine = machines.find(name);
  if (machine == machines.end()) return;
  if (machine->second.region != region_of(*call.scaler)) {
    if (machine->second.store == caller.daemon->store_id)
      throw Failure("stopped {} through settings that did not start it", name);
    return;
  }
  const Daemon::View& view = caller.view();
  const Cluster& its = cluster(caller.pool);
  // This very process has read that the cluster is as it was when its removal was asked for.
  if (view.read_at != long_ago && !its.doomed_as.empty() && view.usage.signature == its.doomed_as) return;
  if (view.is_blind) throw Failure("stopped {} while blind", name);
  const Member& member = its.scheduler.find(name)->member;
  if (!member.joined) return;
  if (its.layout == Layout::fixed_nodes) {
    if (member.gate == Gate::open) throw Failure("stopped {} without a drain", name);
    if (member.busy) throw Failure("stopped {} with its work", name);
    return;
  }
  // Without the plugin, nothing can keep one that was given up as it booted from joining just then.
  const WorkerRecord& record = caller.daemon->store.pools.at(caller.pool).workers.at(name).record;
  const bool was_given_up = caller.daemon->doubted.contains(name) || record.launch == Launch::failed ||
                            now >= record.requested_at + call.shape->scale_up.boot_timeout;
  if (its.layout == Layout::dask_with_plugin || view.members.contains(name) || !was_given_up)
    throw Failure("stopped {} before it had left its scheduler", name);
}

void World::check_removal(const Caller& caller) {
  const Daemon::View& view = caller.view();
  const Usage& usage = view.usage;
  if (view.is_blind || usage.running + usage.waiting > 0 || usage.has_clients || usage.holds_results)
    throw Failure("deleted {} while it was in use", caller.pool);
  const Instant used_at = cluster(caller.pool).used_at;
  if (used_at < view.read_at && now < used_at + view.policy->cleanup.value().idle.value())
    throw Failure("deleted {} too soon", caller.pool);
}

void World::check_forgetting(const Caller& caller, const std::string& name) {
  const auto machine = machines.find(name);
  if (machine == machines.end() || machine->second.store != caller.daemon->store_id) return;
  const engine::Engine& engine = *caller.daemon->engine;
  const bool has_handed_over =
      engine.policy_of(caller.pool) == nullptr
          ? daemons.size() > 1
          : !engine.report(caller.pool, engine::Detail::totals, moment()).held_by.empty();
  if (!has_handed_over) throw Failure("forgot {}, which exists", name);
  machine->second.store = 0;
}

}  // namespace ebb::test
