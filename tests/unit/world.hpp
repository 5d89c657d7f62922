#pragma once

#include <functional>
#include <list>
#include <random>

#include "check.hpp"
#include "ebb/plan/fleet.hpp"

namespace ebb::test {

// A scheduler and a provider in virtual time, around the real fleet and planner. It throws as soon as a
// safety rule is broken.
class World {
 public:
  struct Machine {
    std::string shape;
    Instant joins_at;
    Gate gate;
    bool holds_results = false;
  };
  struct Job {
    std::string id;
    Resources needs;
    Duration length;
    bool placeable = true;
    std::string machine{};
    Instant ends_at = never;
  };

  // `pool` is the pool's section in YAML flow style, without its probe and scaler.
  explicit World(const std::string& pool, bool has_gates = true, std::uint64_t seed = 1);

  void reload(const std::string& pool);
  // The daemon dies and starts again with no state.
  void crash();
  void submit(int count, Duration length, Resources needs = {one_core}, bool placeable = true);
  void run(Duration time);
  [[nodiscard]] std::string explain() const;
  [[nodiscard]] int count(std::string_view shape) const;
  [[nodiscard]] const plan::Fleet& fleet() const { return *fleet_; }

  Duration boot = 10s;
  bool blind = false;
  double budget = std::numeric_limits<double>::infinity();  // per hour
  bool keeps_results = false;
  double fault_rate = 0;  // of each read, list and call
  std::function<StartResult::Outcome(const std::string& shape)> on_start;
  std::function<bool(Verb)> on_call;  // whether it succeeds

  Instant now{};
  std::map<std::string, Machine> machines;
  std::list<Job> jobs;
  std::vector<Instant> starts;
  int stops = 0;
  std::string journal;

 private:
  bool faulty() { return std::uniform_real_distribution()(random_) < fault_rate; }
  [[nodiscard]] Resources free_on(const std::string& machine) const;
  [[nodiscard]] bool is_busy(const std::string& machine) const;
  [[nodiscard]] plan::Conditions conditions() const;
  void schedule();
  void report();
  void pass();
  void perform(const Action& action, const std::string& name);

  bool has_gates_;
  std::mt19937_64 random_;
  std::shared_ptr<const policy::Pool> policy_;
  std::unique_ptr<plan::Fleet> fleet_;
  int job_ids_ = 0;
  bool read_failed_ = false;
};

}  // namespace ebb::test
