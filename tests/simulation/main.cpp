// The seeded fault simulation: fault_simulation FIRST_SEED COUNT. With a count of 1, it prints the journal.
#include <print>
#include <ranges>

#include "ebb/model/failure.hpp"
#include "ebb/model/naming.hpp"
#include "world.hpp"

namespace ebb::test {
namespace {

// One run: a time of faults, in which World checks the safety rules, and then a calm in which all must
// settle.
class Trial {
 public:
  explicit Trial(std::uint64_t seed) : random_(seed), pools_(first_pools(seed)), world_(pools_, seed) {}

  World& world() { return world_; }

  void run_with_faults() {
    world_.read_every = 15s;
    if (one_in(4)) world_.add_daemon(one_in(3) ? "head" : "spare");
    for (auto& [name, cluster] : world_.clusters) {
      if (!one_in(3) || cluster.layout == Layout::fixed_nodes) continue;
      auto& stranger =
          cluster.scheduler.add("stranger", 0, Gate::none, world_.now);  // capacity that is not ours
      stranger.member.free = {one_core};
      cluster.scheduler.bring_up(stranger);
    }
    for (int spells = between(5, 20); spells > 0; --spells) {
      change_conditions();
      for (int jobs = between(0, 6); jobs > 0; --jobs) {
        submit_a_job();
        world_.run(between(0, 4000) * 1ms);
      }
      disturb_the_pools();
      disturb_a_daemon();
      world_.run(between(1, 30'000) * 1ms);
    }
  }

  void run_calmly() {
    end_faults();
    for (int minutes = 0; minutes < 8; ++minutes) {
      world_.run(1min);
      world_.remove_orphans();
    }
    const auto moves = std::pair(world_.starts.size(), world_.stops);
    world_.run(1min);
    check_that_all_has_settled();
    if (moves != std::pair(world_.starts.size(), world_.stops)) throw Failure("workers still come and go");
    check_a_fall_of_the_budget();
    check_clean_ups();
  }

 private:
  int between(int least, int most) {
    return least + static_cast<int>(random_() % static_cast<unsigned>(most - least + 1));
  }
  bool one_in(int cases) { return between(1, cases) == 1; }
  template <class Range>
  auto& any_of(Range& range) {
    return *std::next(range.begin(), between(0, static_cast<int>(range.size()) - 1));
  }

  // A shape may have been renamed, and have a scaler of its own.
  std::string some_shapes(Layout layout) {
    const bool may_rename = layout != Layout::fixed_nodes;
    return fmt::format(
        "scale_up: {{retry: 1s, boot_timeout: 45s}}, {}shapes: {{{}: {{cores: 2, memory: 4Gi, price: 1{}}}, "
        "big: {{cores: 8, memory: 32Gi, price: 3, max: 3}}}}",
        may_rename ? "cleanup: {idle: 20s, connected: never}, " : "",
        may_rename && one_in(5) ? "little" : "small", one_in(4) ? ", scaler: {env: {REGION: north}}" : "");
  }

  std::string some_policy(Layout layout) {
    const int max = between(1, 8);
    std::string text = fmt::format("max: {}, ", max);
    for (const char* key : {"min", "spare"})
      text += fmt::format("{}: {}, ", key, one_in(3) ? between(0, max) : 0);
    text += one_in(3) ? fmt::format("scale_down: {{grace: auto, wait_weight: {}}}, ", 1 << between(0, 10))
                      : fmt::format("scale_down: {{grace: {}s}}, ", between(0, 15));
    if (one_in(4)) text += fmt::format("max_age: {}s, ", between(30, 200));
    if (one_in(3))
      text += fmt::format("schedule: [{{from: '00:03', to: '00:06', max: {}}}], ", between(0, 10));
    return text + some_shapes(layout);
  }

  std::vector<PoolSpec> first_pools(std::uint64_t seed) {
    std::vector<PoolSpec> pools;
    for (int left = one_in(2) ? 1 : between(2, 3); left > 0; --left) {
      const auto layout = static_cast<Layout>(pools.empty() ? seed % 4 : random_() % 4);
      const std::string name = fmt::format("pool{}", left);
      pools.push_back({name, name, layout, some_policy(layout)});
    }
    return pools;
  }

  void change_conditions() {
    world_.fault_rate = one_in(2) ? 0 : between(1, 30) / 100.0;
    world_.boot = between(0, one_in(8) ? 90 : 20) * 1s;
    world_.latency = between(0, 1000) * 1ms;
    world_.list_lag = one_in(3) ? between(1, 30) * 1s : 0s;
    world_.omission_rate = one_in(5) ? between(1, 100) / 100.0 : 0;
    world_.blind = one_in(12);
    world_.keeps_results = one_in(6);
    for (auto& daemon : world_.daemons) daemon.is_cut_off = one_in(20);
    for (const auto& pool : pools_) {
      if (pool.layout == Layout::discovered && one_in(2))
        world_.add_cluster(fmt::format("{}/team/c{}", pool.name, between(1, 4)));
    }
  }

  void submit_a_job() {
    if (world_.clusters.empty()) return;
    Cluster& cluster = any_of(world_.clusters).second;
    if (!cluster.exists || !cluster.has_client) return;
    sim::Request request{{between(1, one_in(4) ? 9 : 2) * one_core}};
    request.piece.memory = between(0, 5) * mebibyte * 1024;
    request.pieces = one_in(5) ? between(2, 4) : 1;
    request.exclusive = one_in(8);
    request.placeable = !one_in(30);
    world_.submit(cluster, request, between(100, 40'000) * 1ms);
  }

  void reload_at_random() {
    PoolSpec& pool = any_of(pools_);
    if (one_in(2)) pool.text = some_policy(pool.layout);
    if (one_in(4)) pool.region = one_in(2) ? "east" : "west";
    if (one_in(6) && pool.layout < Layout::fixed_nodes)
      pool.name = pool.cluster + (one_in(2) ? "" : "-renamed");
    if (one_in(3)) budget_ = one_in(5) ? "{per_day: 0.3}" : fmt::format("{{per_hour: {}}}", between(0, 15));
    std::vector<PoolSpec> present = pools_;
    if (one_in(6)) present.erase(present.begin() + between(0, static_cast<int>(present.size()) - 1));
    world_.reload(std::move(present), budget_);
  }

  void disturb_the_pools() {
    if (one_in(4)) reload_at_random();
    if (one_in(12)) world_.wall_at_zero += one_in(4) ? between(-30, 30) * 24h : between(-7200, 7200) * 1s;
    if (one_in(8) && !world_.machines.empty()) world_.lose(any_of(world_.machines).first);
    if (one_in(12) && !world_.machines.empty()) {
      const auto& [name, machine] = any_of(world_.machines);
      world_.steer({machine.pool, engine::event::Dismiss{name}});
    }
    if (one_in(15))
      world_.steer({any_of(pools_).name, engine::event::SetHold{static_cast<plan::Hold>(between(0, 2))}});
    if (world_.clusters.empty()) return;
    auto& [name, cluster] = any_of(world_.clusters);
    if (one_in(4)) set_client(cluster, !cluster.has_client);
    if (one_in(20) && cluster.layout == Layout::discovered) world_.delete_cluster(name);
  }

  void set_client(Cluster& cluster, bool has_client) {
    if (!has_client) cluster.scheduler.cancel_waiting();
    cluster.has_client = has_client;
    world_.note_use(cluster);
  }

  void disturb_a_daemon() {
    Daemon& daemon = any_of(world_.daemons);
    if (const bool keeps_state = !one_in(3); one_in(6))
      world_.crash(daemon, keeps_state, between(0, 40'000) * 1ms);
    // As a pod does, which keeps its volume.
    if (!daemon.engine && one_in(4)) daemon.host = fmt::format("pod{}", daemon.process);
    if (one_in(15)) {
      daemon.frozen_until = world_.now + between(1, 40) * 1s;
      world_.note(fmt::format("-- {}:{} is frozen for {} s", daemon.host, daemon.process,
                              (daemon.frozen_until - world_.now) / 1s));
    }
    if (one_in(8))
      world_.fatal_verb = std::array{Verb::start, Verb::drain, Verb::stop, Verb::remove}.at(random_() % 4);
  }

  void end_faults() {
    world_.note("-- the faults end");
    world_.fault_rate = world_.omission_rate = 0;
    world_.boot = 5s;
    world_.latency = 100ms;
    world_.list_lag = 0s;
    world_.read_every = 1min;
    world_.blind = world_.keeps_results = false;
    world_.fatal_verb.reset();
    for (auto& daemon : world_.daemons) daemon.is_cut_off = false;
    for (auto& pool : pools_) {
      pool.text = fmt::format("max: 20, min: {}, spare: {}, scale_down: {{grace: 10s}}, {}", between(0, 3),
                              between(0, 2), some_shapes(pool.layout));
    }
    world_.reload(pools_);
    for (auto& [name, cluster] : world_.clusters) {
      set_client(cluster, true);
      cluster.scheduler.cancel_waiting();
      if (cluster.exists) world_.submit(cluster, {{3 * one_core}}, 1s);
    }
    world_.run(1min);
    for (const auto& pool : pools_) {
      for (const auto& name : {pool.cluster, pool.cluster + "-renamed"})
        world_.steer({name, engine::event::SetHold{plan::Hold::none}});
    }
  }

  [[nodiscard]] Names open_pools() const {
    Names names;
    for (const auto& pool : pools_) {
      if (pool.layout != Layout::discovered) names.push_back(pool.name);
    }
    for (const auto& [name, cluster] : world_.clusters) {
      if (cluster.layout == Layout::discovered && cluster.exists) names.push_back(name);
    }
    return names;
  }

  void check_that_all_has_settled() {
    const Names open = open_pools();
    for (const auto& [name, machine] : world_.machines) {
      const Daemon* actor = world_.actor_of(machine.pool);
      if (!contains(open, machine.pool) || actor == nullptr || !actor->engine->has_worker(machine.pool, name))
        throw Failure("{} has leaked", name);
    }
    for (const auto& pool : open) {
      if (world_.cluster(pool).scheduler.waiting_jobs() > 0)
        throw Failure("work still waits in {}: {}", pool, world_.explain(pool));
      const engine::Report report = world_.report(pool);
      const int wanted = std::max(report.min, world_.actor_of(pool)->engine->policy_of(pool)->spare);
      const auto machines = std::ranges::count(world_.machines | std::views::values, pool, &Machine::pool);
      if (machines != wanted || report.living != wanted)
        throw Failure("{} has {} machines and {} workers, not {}: {}", pool, machines, report.living, wanted,
                      world_.explain(pool));
    }
    for (const auto& daemon : world_.daemons) {
      for (const auto& entry : daemon.engine->entries()) {
        for (const auto& pool : daemon.engine->pools_of(entry)) {
          if (!contains(open, pool) && daemon.engine->acts_on(entry, world_.now))
            throw Failure("{} is not forgotten: {}", pool, world_.explain(pool));
        }
      }
    }
  }

  // Each worker that is left costs 1. Each daemon has a budget of its own.
  void check_a_fall_of_the_budget() {
    const auto workers = static_cast<int>(world_.machines.size());
    if (workers < 2 || world_.daemons.size() > 1) return;
    const int excess = between(1, workers - 1);
    const auto [starts, stops] = std::pair(world_.starts.size(), world_.stops);
    world_.reload(pools_, fmt::format("{{per_hour: {}}}", workers - excess));
    world_.run(30s);
    if (world_.stops - stops != excess || world_.starts.size() != starts)
      throw Failure("for a budget that fell by {}, {} stopped and {} started", excess, world_.stops - stops,
                    world_.starts.size() - starts);
  }

  // The first try may fail, and its daemon be killed meanwhile.
  void check_clean_ups() {
    const Names open = open_pools();
    if (one_in(2)) world_.fatal_verb = Verb::remove;
    world_.on_call = [failures = between(0, 1)](Verb verb) mutable {
      return verb != Verb::remove || failures-- <= 0;
    };
    for (const auto& pool : open) set_client(world_.cluster(pool), false);
    world_.run(2min);
    world_.remove_orphans();
    world_.run(3min);
    for (const auto& pool : open) {
      const Cluster& cluster = world_.cluster(pool);
      if (cluster.layout == Layout::fixed_nodes) continue;
      if (cluster.removed_as != cluster.usage().signature)
        throw Failure("{} was abandoned, and has not been cleaned up", pool);
      if (std::ranges::contains(world_.machines | std::views::values, pool, &Machine::pool))
        throw Failure("{} was cleaned up, and still has machines", pool);
    }
  }

  std::mt19937_64 random_;
  std::vector<PoolSpec> pools_;
  std::string budget_;
  World world_;
};

}  // namespace
}  // namespace ebb::test

int main(int argc, char** argv) {
  const auto number = [&](int index) {
    return static_cast<std::uint64_t>(index < argc ? ebb::to_integer(argv[index]).value_or(1) : 1);
  };
  std::size_t starts = 0;
  int failures = 0;
  for (std::uint64_t seed = number(1); seed < number(1) + number(2); ++seed) {
    ebb::test::Trial trial(seed);
    trial.world().keeps_journal = number(2) == 1;
    try {
      trial.run_with_faults();
      trial.run_calmly();
    } catch (const std::exception& error) {
      ++failures;
      trial.world().note(error.what());
      std::println(stderr, "seed {}: {}", seed, error.what());
    }
    starts += trial.world().starts.size();
    if (number(2) == 1) std::print("{}", trial.world().journal);
  }
  std::println("{} of {} seeds failed, with {} starts; for the journal of one, run: {} SEED 1", failures,
               number(2), starts, argv[0]);
  return failures > 0 || starts < 5 * (number(2) - 1) ? 1 : 0;
}
