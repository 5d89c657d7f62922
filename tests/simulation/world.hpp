#pragma once

#include <functional>
#include <list>
#include <random>
#include <set>

#include "ebb/engine/engine.hpp"
#include "ebb/model/failure.hpp"
#include "sim/scheduler.hpp"

namespace ebb::test {

enum class Layout : std::uint8_t {
  stock_dask,
  dask_with_plugin,
  fixed_nodes,  // as Slurm
  discovered,   // stock Dask clusters that come and go
};

struct PoolSpec {
  std::string name;
  std::string cluster;
  Layout layout;
  std::string text;  // its section in YAML's flow style, without the probe and the scaler
  std::string region = "east";
};

// A scheduler. The pools of discovered ones have their names.
struct Cluster {
  Cluster(Layout its_layout, const policy::Pool& pool, Instant now);

  Layout layout;
  sim::Scheduler scheduler;
  bool exists = true;
  bool has_client = true;
  bool shows_plans = false;
  bool has_news = false;   // to act on
  bool will_tell = false;  // the daemons
  std::set<std::string> barred;
  int uses = 0;
  Instant used_at{};
  std::string doomed_as;   // its signature when a daemon last asked for its removal
  std::string removed_as;  // and when that last succeeded

  [[nodiscard]] Usage usage() const;
};

struct Machine {
  std::string pool;
  std::string shape;
  std::string region;
  Instant made_at;
  int store = 0;  // the one that must remember it; none once a lie or a takeover has excused that
  bool is_stopping = false;
  bool has_booted = false;
};

// What a daemon has stored.
struct Store {
  struct Pool {
    engine::PoolPolicy policy;  // of an entry
    engine::Memory memory;      // but for its workers
    std::map<std::string, engine::Memory::Worker> workers;
  };

  std::map<std::string, Pool> pools;
};

struct Daemon {
  // What it has last been told of a pool.
  struct View {
    engine::PoolPolicy policy;
    Instant wake_at = never;
    engine::CallId latest_read = 0;
    bool is_blind = true;
    Usage usage;
    Instant read_at = long_ago;
    std::set<std::string> members;
    int failed_lease_calls = 0;
  };

  std::string host;
  int store_id = 0;
  Store store;    // as it will be
  Store durable;  // what a crash leaves
  std::vector<engine::Effect> uncommitted;
  std::map<std::string, engine::ScalerPolicy> scalers;  // by identity

  std::unique_ptr<engine::Engine> engine;  // null while it does not run
  int process = 0;
  Instant frozen_until = long_ago;
  bool is_cut_off = false;  // from the schedulers
  std::map<std::string, View> views;
  std::set<std::string> locks;
  std::set<std::string> doubted;  // workers that it has had reason to give up
};

// The engine in virtual time, between the replay's scheduler and a provider that can misbehave. It throws as
// soon as a safety rule is broken.
class World {
 public:
  World(std::vector<PoolSpec> pools, std::uint64_t seed);
  // With one pool, "work".
  explicit World(const std::string& pool, Layout layout = Layout::dask_with_plugin)
      : World({{"work", "work", layout, pool}}, 1) {}

  // Both daemons get the policy. `budget` is the overall one, in YAML.
  void reload(std::vector<PoolSpec> pools, const std::string& budget = "");
  void reload(const std::string& pool) { reload({{"work", "work", cluster().layout, pool}}); }
  Daemon& add_daemon(const std::string& host);
  // The daemon is killed, and the next one starts after `downtime`.
  void crash(Daemon& daemon, bool keeps_state, Duration downtime);
  void steer(const engine::Event& order);
  void add_cluster(const std::string& name);
  void delete_cluster(const std::string& name);
  void submit(Cluster& to, const sim::Request& request, Duration length);
  void submit(int count, Duration length, Resources piece = {one_core}, bool placeable = true);
  void note_use(Cluster& cluster);
  // The provider takes a machine away.
  void lose(const std::string& name);
  // As an admin must, for those that no store remembers and no scaler of the policy lists.
  void remove_orphans();
  void run(Duration time);

  Cluster& cluster(const std::string& pool = "work") { return clusters.at(cluster_names_.at(pool)); }
  [[nodiscard]] engine::Report report(const std::string& pool = "work");
  [[nodiscard]] std::string explain(const std::string& pool = "work");
  [[nodiscard]] int count(std::string_view shape) const;
  [[nodiscard]] Moment moment() const { return {now, wall_at_zero + now.time_since_epoch()}; }
  // Null if none does.
  Daemon* actor_of(const std::string& pool);
  void note(const std::string& line);

  Duration boot = 10s;
  Duration latency = 0s;     // the most that a read, a list or a call takes
  Duration list_lag = 0s;    // the most that a list is out of date
  Duration read_every = 1s;  // if nothing happens
  double fault_rate = 0;     // of each read, list and call
  double omission_rate = 0;  // of each machine from a list, which the scheduler then does not hear from
  bool blind = false;
  bool keeps_results = false;
  bool keeps_journal = true;
  WallTime wall_at_zero = std::chrono::sys_days(std::chrono::year(2027) / 1 / 4);  // a Monday
  std::function<StartResult::Outcome(const std::string& shape)> on_start;
  std::function<bool(Verb)> on_call;  // whether it succeeds
  std::optional<Verb> fatal_verb;     // the next daemon to call it is killed a moment later

  Instant now{};
  std::list<Daemon> daemons;
  std::map<std::string, Cluster> clusters;
  std::map<std::string, Machine> machines;
  std::vector<Instant> starts;
  int stops = 0;
  std::string journal;

 private:
  using Call = engine::effect::Call;

  // A call that outlives its daemon, and those who wait for its answer.
  struct RunningStart {
    std::size_t number;
    std::string pool;
    std::string host;
    std::string region;
    std::vector<std::function<void(StartResult::Outcome)>> waiters;
  };
  struct Removed {
    std::string name;
    Machine machine;
  };
  // One daemon's process, and one of its pools.
  struct Caller {
    Daemon* daemon;
    int process;
    std::string pool;

    [[nodiscard]] bool lives() const { return daemon->engine && daemon->process == process; }
    [[nodiscard]] Daemon::View& view() const { return daemon->views[pool]; }
  };

  bool chance(double odds) { return odds > 0 && static_cast<double>(random_() % 10'000) < odds * 10'000; }
  bool faulty() { return chance(fault_rate); }
  Duration up_to(Duration most) {
    return static_cast<Duration::rep>(random_() % static_cast<std::uint64_t>(1 + most / 1ms)) * 1ms;
  }
  Duration call_time() { return 1ms + up_to(faulty() ? 20 * latency : latency); }
  void after(Duration delay, std::function<void()> event) { events_.emplace(now + delay, std::move(event)); }
  [[nodiscard]] bool reaches_scheduler(const Caller& caller) const {
    return !blind && !caller.daemon->is_cut_off;
  }

  // daemon.cpp: the runtime.
  void start_daemon(Daemon& daemon);
  void configure(Daemon& daemon);
  void report_cluster(Daemon& daemon, const std::string& name);
  // Not if the process has ended by then, and later if it is frozen.
  void in_daemon(const Caller& caller, Duration delay, std::function<void()> event);
  template <class What>
  void answer(const Caller& caller, Duration delay, What what) {
    in_daemon(caller, delay, [=, this] { send(*caller.daemon, {caller.pool, what}); });
  }
  void send(Daemon& daemon, engine::Event event);
  void carry_out(const Caller& caller, engine::Effect& effect);
  void call(const Caller& caller, const Call& call);
  void begin(const Caller& caller, const Call& call);
  void save(const Caller& caller, engine::Effect& effect);
  static void commit(Daemon& daemon);
  void read_lease(const Caller& caller);
  bool reaches_lease(const Caller& caller);
  void unlock(Daemon& daemon, const std::string& entry);

  // provider.cpp
  void start(const Caller& caller, const Call& call, const std::string& name);
  void resume_start(const Caller& caller, const Call& call, const std::string& name);
  void end_start(const std::string& name, StartResult::Outcome outcome);
  void make_machine(const std::string& name, Machine machine, Resources size);
  void stop(const Caller& caller, const Call& call, const std::string& name);
  void list(const Caller& caller, const engine::effect::List& list);
  [[nodiscard]] bool is_listed_by_the_policy(const Machine& machine) const;

  // schedulers.cpp
  void advance(Cluster& cluster);
  void tell_of_news(Cluster& cluster);
  void read(const Caller& caller, engine::CallId id);
  Observation observe(const Caller& caller);
  void tell_scheduler(const Caller& caller, const Call& call);
  // Returns whether a drain was refused.
  static bool update_worker(Cluster& cluster, Verb verb, const std::string& name);
  void update_node(Cluster& cluster, Verb verb, sim::Scheduler::Node& node);
  void join_if_ready(Cluster& cluster, sim::Scheduler::Node& node);
  void remove_cluster(const Caller& caller, const Call& call);

  // rules.cpp
  void check_call(const Caller& caller, const Call& call);
  void check_limits(const Caller& caller, const Call& call) const;
  void check_stop(const Caller& caller, const Call& call, const std::string& name);
  void check_removal(const Caller& caller);
  void check_forgetting(const Caller& caller, const std::string& name);

  std::mt19937_64 random_;
  std::multimap<Instant, std::function<void()>> events_;
  policy::Policy policy_;
  std::map<std::string, std::string> cluster_names_;  // by pool
  std::map<std::string, std::string> leases_;
  std::map<std::string, RunningStart> starting_;
  std::multimap<Instant, Removed> removed_;
  int last_number_ = 0;
};

// Where the settings' machines are.
std::string region_of(const policy::ScalerSettings& settings);

}  // namespace ebb::test
