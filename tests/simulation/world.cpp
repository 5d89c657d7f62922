#include "world.hpp"

#include <ranges>

#include "ebb/backends/registry.hpp"
#include "ebb/model/naming.hpp"

namespace ebb::test {
namespace {

constexpr int nodes_of_a_shape = 12;

policy::Policy read_policy(const std::vector<PoolSpec>& pools, const std::string& budget) {
  std::string text = budget.empty() ? "pools: {" : fmt::format("budget: {}\npools: {{", budget);
  for (const auto& pool : pools) {
    text += fmt::format(
        "{}: {{probe: {{type: dask, url: 'http://x', interval: 7s}}, scaler: {{type: command, start: [x], "
        "stop: [x], list: [x], env: {{REGION: {}}}}}, {}}}, ",
        pool.name, pool.region, pool.text);
  }
  policy::Policy policy = policy::parse(text + "}", "/etc/ebb/ebb.yaml", backends::schema());
  for (auto [spec, parsed] : std::views::zip(pools, policy.pools)) {
    const auto pool = std::make_shared<policy::Pool>(*parsed);
    const auto probe = std::make_shared<policy::ProbeSettings>(*pool->probe);
    probe->picks_nodes = spec.layout == Layout::fixed_nodes;
    pool->probe = probe;
    pool->discovers = spec.layout == Layout::discovered;
    for (auto& shape : pool->shapes) {
      for (int i = 0; probe->picks_nodes && i < nodes_of_a_shape; ++i)
        shape.nodes.push_back(fmt::format("{}-{}-{}", spec.cluster, shape.name, i));
    }
    parsed = pool;
  }
  return policy;
}

std::vector<Kind> kinds_in(const policy::Pool& pool) {
  std::vector<Kind> kinds;
  for (const auto& shape : pool.shapes) kinds.push_back({shape.name, shape.size});
  return kinds;
}

}  // namespace

std::string region_of(const policy::ScalerSettings& settings) {
  return std::string(
      words(std::string_view(settings.definition).substr(settings.definition.find("REGION:"))).at(1));
}

Cluster::Cluster(Layout its_layout, const policy::Pool& pool, Instant now)
    : layout(its_layout),
      scheduler(kinds_in(pool), std::numeric_limits<std::int64_t>::max(),
                layout == Layout::fixed_nodes ? sim::Binding::to_off : sim::Binding::to_ready),
      used_at(now) {
  for (std::size_t kind = 0; kind < pool.shapes.size(); ++kind) {
    for (const auto& name : pool.shapes[kind].nodes)
      scheduler.set_power(scheduler.add(name, kind, Gate::open, now), Power::off);
  }
}

Usage Cluster::usage() const {
  const bool holds_results = std::ranges::any_of(
      scheduler.nodes(), [](const auto& entry) { return entry.second->member.holds_results; });
  return {
      std::ranges::fold_left(scheduler.use() | std::views::transform(&sim::KindUse::busy), 0, std::plus()),
      scheduler.waiting_jobs(),
      holds_results,
      has_client,
      true,
      std::to_string(uses)};
}

World::World(std::vector<PoolSpec> pools, std::uint64_t seed) : random_(seed) {
  reload(std::move(pools));
  add_daemon("head");
}

void World::note(const std::string& line) {
  if (keeps_journal) journal += fmt::format("{:.3f} {}\n", to_seconds(now.time_since_epoch()), line);
}

void World::reload(std::vector<PoolSpec> pools, const std::string& budget) {
  policy_ = read_policy(pools, budget);
  note("-- reloaded, with the budget " + budget);
  for (const auto& [spec, pool] : std::views::zip(pools, policy_.pools)) {
    note(fmt::format("-- {} ({}) in {} is {}", spec.name, std::to_underlying(spec.layout), spec.region,
                     spec.text));
    if (pool->discovers) continue;
    cluster_names_[spec.name] = spec.cluster;
    clusters.try_emplace(spec.cluster, spec.layout, *pool, now);
  }
  for (auto& daemon : daemons) in_daemon({&daemon, daemon.process, ""}, 0s, [&] { configure(daemon); });
}

Daemon& World::add_daemon(const std::string& host) {
  Daemon& daemon = daemons.emplace_back();
  daemon.host = host;
  daemon.store_id = ++last_number_;
  after(0s, [&] { start_daemon(daemon); });
  return daemon;
}

void World::crash(Daemon& daemon, bool keeps_state, Duration downtime) {
  if (!daemon.engine) return;
  note(fmt::format("-- {}:{} is killed {} its state", daemon.host, daemon.process,
                   keeps_state ? "with" : "without"));
  daemon.engine.reset();
  daemon.views.clear();
  daemon.uncommitted.clear();
  daemon.frozen_until = long_ago;
  if (!keeps_state) {
    daemon.durable = {};
    daemon.store_id = ++last_number_;
  }
  daemon.store = daemon.durable;
  for (const auto& entry : std::set(daemon.locks)) unlock(daemon, entry);
  after(downtime, [&] { start_daemon(daemon); });
}

void World::steer(const engine::Event& order) {
  for (auto& daemon : daemons)
    in_daemon({&daemon, daemon.process, ""}, 0s, [&daemon, order, this] { send(daemon, order); });
}

void World::add_cluster(const std::string& name) {
  const auto entry = std::ranges::find(policy_.pools, entry_of(name), &policy::Pool::name);
  if (entry == policy_.pools.end() || !clusters.try_emplace(name, Layout::discovered, **entry, now).second)
    return;
  note("-- " + name + " appears");
  cluster_names_[name] = name;
  for (auto& daemon : daemons)
    in_daemon({&daemon, daemon.process, ""}, up_to(1s),
              [&daemon, name, this] { report_cluster(daemon, name); });
}

// Its workers go with it, as pods do with their owner.
void World::delete_cluster(const std::string& name) {
  note("-- " + name + " is deleted");
  clusters.at(name).exists = false;
  clusters.at(name).scheduler.cancel_waiting();
  for (const auto& [worker, machine] : std::map(machines)) {
    if (machine.pool == name) lose(worker);
  }
  for (auto& daemon : daemons)
    in_daemon({&daemon, daemon.process, ""}, up_to(1s),
              [&daemon, name, this] { report_cluster(daemon, name); });
}

void World::submit(int count, Duration length, Resources piece, bool placeable) {
  for (int i = 0; i < count; ++i) submit(cluster(), {.piece = piece, .placeable = placeable}, length);
}

void World::submit(Cluster& to, const sim::Request& request, Duration length) {
  to.scheduler.submit(request, length, now);
  note_use(to);
}

void World::note_use(Cluster& cluster) {
  ++cluster.uses;
  cluster.used_at = now;
  tell_of_news(cluster);
}

void World::run(Duration time) {
  const Instant end = now + time;
  for (int spins = 0;; ++spins) {
    if (spins > 5000) throw Failure("the daemon spins");
    Instant next = never;
    for (auto& [name, cluster] : clusters) {
      if (cluster.has_news || cluster.scheduler.next_end() <= now) advance(cluster);
      next = std::min(next, cluster.scheduler.next_end());
    }
    if (!events_.empty()) next = std::min(next, events_.begin()->first);
    if (!events_.empty() && events_.begin()->first <= now) {
      events_.extract(events_.begin()).mapped()();
    } else if (now < end) {
      now = std::min(end, next);
      spins = 0;
    } else {
      return;
    }
  }
}

Daemon* World::actor_of(const std::string& pool) {
  const auto found = std::ranges::find_if(daemons, [&](const Daemon& daemon) {
    return daemon.engine && daemon.engine->policy_of(pool) != nullptr &&
           daemon.engine->acts_on(entry_of(pool), now);
  });
  return found == daemons.end() ? nullptr : &*found;
}

engine::Report World::report(const std::string& pool) {
  const Daemon* actor = actor_of(pool);
  if (actor == nullptr) throw Failure("no daemon acts on {}", pool);
  return actor->engine->report(pool, engine::Detail::waiting, moment());
}

std::string World::explain(const std::string& pool) {
  const engine::Report all = report(pool);
  std::string text = join(all.problems, "\n") + "\n";
  for (const auto& work : all.waiting) text += work.why + "\n";
  for (const auto& worker : all.workers) text += fmt::format("{}: {}\n", worker.name, worker.why);
  return text;
}

int World::count(std::string_view shape) const {
  return static_cast<int>(std::ranges::count(machines | std::views::values, shape, &Machine::shape));
}

}  // namespace ebb::test
