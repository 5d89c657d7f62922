#pragma once

#include <functional>
#include <random>
#include <set>

#include "check.hpp"
#include "ebb/plan/fleet.hpp"
#include "ebb/sim/scheduler.hpp"

namespace ebb::test {

// The real fleet and planner in virtual time, between the replay's scheduler and a provider that can
// misbehave. It throws as soon as a safety rule is broken.
class World {
 public:
  enum class Layout : std::uint8_t {
    stock_dask,
    dask_with_plugin,
    fixed_nodes,  // as Slurm
  };
  struct Machine {
    std::string shape;
    Instant made_at;
    bool is_known = true;  // to the present daemon, from its own start, its store or a list
    bool is_stopping = false;
    bool has_booted = false;
  };

  // `pool` is the pool's section in YAML flow style, without its probe and scaler.
  explicit World(const std::string& pool, Layout layout = Layout::dask_with_plugin, std::uint64_t seed = 1);

  void reload(const std::string& pool);
  // The daemon is killed, and the next one starts after `downtime`.
  void crash(bool keeps_state, Duration downtime = 0s);
  void submit(int count, Duration length, Resources piece = {one_core}, bool placeable = true);
  void submit(const sim::Request& request, Duration length);
  // The provider takes a machine away.
  void lose(const std::string& name);
  void run(Duration time);

  [[nodiscard]] std::string explain() const;
  [[nodiscard]] int count(std::string_view shape) const;
  [[nodiscard]] const plan::Fleet& fleet() const { return *fleet_; }
  [[nodiscard]] const Member& member(const std::string& name) const { return scheduler.find(name)->member; }
  [[nodiscard]] policy::Limits limits() const { return policy::limits_at(*policy_, moment().wall); }

  Duration boot = 10s;
  Duration latency = 0s;     // the most that a read, a list or a call takes
  Duration list_lag = 0s;    // the most that a list is out of date
  Duration read_every = 1s;  // if nothing happens
  double fault_rate = 0;     // of each read, list and call
  double omission_rate = 0;  // of each machine from a list, which the scheduler then does not hear from
  bool blind = false;
  bool keeps_results = false;
  double budget = std::numeric_limits<double>::infinity();                         // per hour
  WallTime wall_at_zero = std::chrono::sys_days(std::chrono::year(2027) / 1 / 4);  // a Monday
  std::function<StartResult::Outcome(const std::string& shape)> on_start;
  std::function<bool(Verb)> on_call;  // whether it succeeds

  Instant now{};
  sim::Scheduler scheduler;
  std::map<std::string, Machine> machines;
  std::vector<Instant> starts;
  int stops = 0;
  std::string journal;

 private:
  struct Stored {
    WorkerChange change;
    WallTime requested_at;
  };

  [[nodiscard]] Moment moment() const { return {now, wall_at_zero + now.time_since_epoch()}; }
  bool chance(double odds) { return std::uniform_real_distribution()(random_) < odds; }
  bool faulty() { return chance(fault_rate); }
  Duration up_to(Duration most) {
    return std::uniform_int_distribution<int>(0, static_cast<int>(most / 1ms))(random_) * 1ms;
  }
  void at(Instant time, std::function<void()> event) { events_.emplace(time, std::move(event)); }
  // Not if the daemon has been killed by then.
  void in_daemon(Duration delay, std::function<void()> event);

  // world.cpp: the daemon.
  void start_daemon();
  [[nodiscard]] plan::Conditions conditions() const;
  void read();
  void list();
  void pass();
  void publish();

  // world_calls.cpp: what its calls do, and which of them are unsafe.
  void perform(const Action& action, const std::string& name);
  void check_start(const std::string& name, const std::string& shape) const;
  void check_stop(const std::string& name) const;
  [[nodiscard]] bool could_have_waited(const plan::Worker& worker) const;
  void start(const std::string& name, const std::string& shape);
  void end_start(const std::string& name, StartResult::Outcome outcome);
  void make_machine(const std::string& name, const std::string& shape);
  void stop(const std::string& name);
  void tell_scheduler(Verb verb, const std::string& name);
  bool hand_over(sim::Scheduler::Node& node);
  void settle(Verb verb, const std::string& name, bool worked);
  std::vector<Listed> listing();

  // world_nodes.cpp
  void power_down_empty_nodes();
  void join_if_ready(sim::Scheduler::Node& node);
  void update_node(Verb verb, sim::Scheduler::Node& node);
  void keep_up(const Action& action);

  Layout layout_;
  std::mt19937_64 random_;
  std::multimap<Instant, std::function<void()>> events_;
  std::shared_ptr<const policy::Pool> policy_;
  std::map<std::string, Stored> store_;
  std::map<std::string, std::string> stored_forecasts_;

  std::unique_ptr<plan::Fleet> fleet_;  // null while no daemon runs
  int daemons_ = 0;
  bool reading_ = false;
  bool listing_ = false;
  bool shows_plans_ = false;
  bool read_failed_ = false;
  Instant read_at_{};
  Instant list_at_{};
  Instant plan_at_{};

  std::map<std::string, std::size_t> starting_;  // the starts under way, and their place in `starts`
  std::set<std::string> barred_;
  std::multimap<Instant, std::pair<std::string, Instant>> removed_;  // with when each was made
};

}  // namespace ebb::test
