// What the runtime does for the engine: timers, turns, the store and the lease.
#include "ebb/model/naming.hpp"
#include "ebb/model/overloaded.hpp"
#include "world.hpp"

namespace ebb::test {
namespace {

namespace effect = engine::effect;
namespace event = engine::event;

void apply(const Daemon& daemon, const engine::Effect& write, Store& store) {
  Store::Pool& pool = store.pools[write.pool];
  std::visit(Overloaded{
                 [&](const effect::SaveWorkers& save) {
                   for (const auto& change : save.changes) {
                     pool.memory.last_alive = std::max(pool.memory.last_alive, change.at);
                     if (change.worker.state == WorkerState::gone)
                       pool.workers.erase(change.worker.name);
                     else
                       pool.workers[change.worker.name] = {change.worker, change.phase,
                                                           daemon.scalers.at(change.worker.scaler)};
                   }
                 },
                 [&](const effect::SaveHold& save) { pool.memory.hold = save.hold; },
                 [&](const effect::SaveTimers& save) { pool.memory.timers = save.timers; },
                 [&](const effect::SaveForecast& save) { pool.memory.forecasts[save.shape] = save.text; },
                 [&](const effect::Erase&) { store.pools.erase(write.pool); },
                 [](const auto&) {},
             },
             write.what);
}

engine::Memory recall(const Store::Pool& pool) {
  engine::Memory memory = pool.memory;
  for (const auto& [name, worker] : pool.workers) memory.workers.push_back(worker);
  return memory;
}

}  // namespace

void World::start_daemon(Daemon& daemon) {
  daemon.process = ++last_number_;
  daemon.engine = std::make_unique<engine::Engine>(
      engine::Settings{engine::Mode::act, fmt::format("{}:{}", daemon.host, daemon.process), random_()});
  configure(daemon);
  send(daemon, {"", event::Counted{{}, now}});
}

void World::configure(Daemon& daemon) {
  commit(daemon);
  event::Configure configuration{"head", policy_.budget, "UTC", {}};
  for (const auto& [name, stored] : daemon.store.pools) {
    if (!stored.policy || daemon.engine->policy_of(name) != nullptr ||
        std::ranges::contains(policy_.pools, name, &policy::Pool::name))
      continue;
    const auto leftover = std::make_shared<policy::Pool>(*stored.policy);
    leftover->removed = true;
    configuration.entries.emplace_back(leftover, recall(stored));
  }
  for (const auto& pool : policy_.pools) {
    daemon.store.pools[pool->name].policy = daemon.durable.pools[pool->name].policy = pool;
    configuration.entries.emplace_back(pool, recall(daemon.store.pools[pool->name]));
    for (const auto& scaler : pool->scalers) daemon.scalers[scaler->identity] = scaler;
  }
  send(daemon, {"", std::move(configuration)});
  for (const auto& [name, cluster] : clusters) {
    if (cluster.layout == Layout::discovered) report_cluster(daemon, name);
  }
  for (const auto& entry : daemon.engine->entries()) send(daemon, {entry, event::Surveyed{true, true, {}}});
}

void World::report_cluster(Daemon& daemon, const std::string& name) {
  const std::string entry(entry_of(name));
  if (daemon.engine->policy_of(entry) == nullptr) return;
  const bool matches = clusters.at(name).exists && !daemon.views.at(entry).policy->removed;
  const bool is_remembered = daemon.store.pools.contains(name);
  if (!matches && !is_remembered) return;
  const auto pool = std::make_shared<policy::Pool>(*daemon.engine->policy_of(entry));
  pool->name = name;
  pool->discovers = pool->removed = false;
  send(daemon,
       {name, event::Found{pool,
                           is_remembered ? std::optional(recall(daemon.store.pools.at(name))) : std::nullopt,
                           matches,
                           true,
                           {}}});
}

void World::in_daemon(const Caller& caller, Duration delay, std::function<void()> event) {
  after(delay, [=, this, event = std::move(event)] {
    if (!caller.lives()) return;
    if (now < caller.daemon->frozen_until)
      in_daemon(caller, caller.daemon->frozen_until - now, event);
    else
      event();
  });
}

void World::send(Daemon& daemon, engine::Event event) {
  for (auto& each : daemon.engine->handle(std::move(event), moment()))
    carry_out({&daemon, daemon.process, each.pool}, each);
}

void World::carry_out(const Caller& caller, engine::Effect& effect) {
  Daemon& daemon = *caller.daemon;
  std::visit(
      Overloaded{
          [&](effect::Wake& wake) {
            caller.view().wake_at = wake.at;
            if (wake.at == never) return;
            in_daemon(caller, std::max(wake.at, now) - now, [=, this, at = wake.at] {
              if (caller.view().wake_at != at) return;
              caller.view().wake_at = never;
              send(*caller.daemon, {caller.pool, event::Tick{}});
            });
          },
          [&](effect::Connect& connect) { caller.view().policy = connect.policy; },
          [&](effect::Disconnect&) {
            daemon.views.erase(caller.pool);
            unlock(daemon, caller.pool);
          },
          [&](effect::Check& check) {
            const bool answers = reaches_scheduler(caller) && cluster(caller.pool).exists;
            // A check that says too much only costs a read.
            answer(caller, 1ms,
                   event::Polled{check.id, !answers || faulty() ||
                                               cluster(caller.pool).usage().signature !=
                                                   caller.view().usage.signature});
          },
          [&](effect::Read& question) { read(caller, question.id); },
          [&](effect::List& question) { list(caller, question); },
          [&](Call& wanted) { call(caller, wanted); },
          [&](effect::Begin& turn) { begin(caller, turn.call); },
          [&](effect::ReadLease&) { read_lease(caller); },
          [&](effect::WriteLease& write) {
            after(1ms + up_to(latency), [=, this, text = write.text] {
              const bool succeeds = reaches_lease(caller);
              if (succeeds || (reaches_scheduler(caller) && faulty())) leases_[caller.pool] = text;
              answer(caller, up_to(latency), event::LeaseWritten{succeeds});
            });
          },
          [&](effect::Log& log) {
            if (keeps_journal)
              note(fmt::format("{}:{} {}: {}", daemon.host, daemon.process, caller.pool, log.line.message));
            if (contains(Names{"start_failed", "lost", "adopt"}, log.line.event))
              daemon.doubted.insert_range(log.line.workers);
          },
          [](effect::Count) {},
          [](effect::WarnOwner&) {},
          [&](auto&) { save(caller, effect); },
      },
      effect.what);
}

void World::call(const Caller& caller, const Call& call) {
  check_call(caller, call);
  if (call.verb == fatal_verb) {
    fatal_verb.reset();
    in_daemon(caller, up_to(2 * latency + 3ms), [=, this] { crash(*caller.daemon, true, up_to(5s)); });
  }
  if (call.verb >= Verb::prepare_removal) {
    remove_cluster(caller, call);
  } else if (!call.waits_for_turn()) {
    tell_scheduler(caller, call);
  } else {
    for (const auto& name : call.workers) {
      if (call.verb == Verb::stop && starting_.contains(name)) end_start(name, StartResult::Outcome::failed);
      in_daemon(caller, faulty() ? call_time() : 0s, [=, this, id = call.id, verb = call.verb] {
        if (verb != Verb::stop) commit(*caller.daemon);
        send(*caller.daemon, {caller.pool, event::Turn{0, id, verb, {name}}});
      });
    }
  }
}

void World::begin(const Caller& caller, const Call& call) {
  if (call.verb == Verb::reserve && !call.workers.empty()) tell_scheduler(caller, call);
  for (const auto& name : call.workers) {
    if (call.verb == Verb::start) start(caller, call, name);
    if (call.verb == Verb::resume_start) resume_start(caller, call, name);
    if (call.verb == Verb::stop) stop(caller, call, name);
  }
}

void World::save(const Caller& caller, engine::Effect& effect) {
  Daemon& daemon = *caller.daemon;
  if (const auto* save = std::get_if<effect::SaveWorkers>(&effect.what)) {
    apply(daemon, effect, daemon.store);
    for (const auto& change : save->changes) {
      if (!daemon.store.pools.at(caller.pool).workers.contains(change.worker.name))
        check_forgetting(caller, change.worker.name);
    }
  } else if (std::holds_alternative<effect::SavePrices>(effect.what)) {
    return;
  } else {
    apply(daemon, effect, daemon.store);
  }
  if (daemon.uncommitted.empty()) in_daemon(caller, up_to(latency / 4), [&] { commit(daemon); });
  daemon.uncommitted.push_back(std::move(effect));
}

void World::commit(Daemon& daemon) {
  for (const auto& write : std::exchange(daemon.uncommitted, {})) apply(daemon, write, daemon.durable);
}

// One who never reaches the lease, although the scheduler answers, goes on without it by design.
bool World::reaches_lease(const Caller& caller) {
  if (!reaches_scheduler(caller)) return false;
  int& failures = caller.view().failed_lease_calls;
  const bool fails = failures == 0 && faulty();
  failures = fails ? 8 : std::max(0, failures - 1);
  return !fails;
}

void World::read_lease(const Caller& caller) {
  for (const auto& other : daemons) {
    if (&other == caller.daemon || other.host != caller.daemon->host || !other.locks.contains(caller.pool))
      continue;
    answer(caller, 1ms, event::LeaseRead{fmt::format("{}:{}", other.host, other.process), "", {}});
    return;
  }
  caller.daemon->locks.insert(caller.pool);
  after(1ms + up_to(latency), [=, this] {
    answer(caller, up_to(latency),
           event::LeaseRead{"", caller.daemon->host,
                            reaches_lease(caller) ? std::optional(leases_[caller.pool]) : std::nullopt});
  });
}

void World::unlock(Daemon& daemon, const std::string& entry) {
  if (daemon.locks.erase(entry) == 0) return;
  for (auto& other : daemons) {
    if (&other != &daemon && other.host == daemon.host)
      answer({&other, other.process, entry}, 1ms, event::NeighbourLeft{});
  }
}

}  // namespace ebb::test
