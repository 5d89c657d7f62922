#pragma once

#include <algorithm>
#include <array>

#include "ebb/plan/situation.hpp"

namespace ebb::engine {

// The time left until a cluster is deleted.
struct Countdown {
  Duration limit;
  Duration left;
  std::string cause;  // "idle for 30m", as it will be by then

  [[nodiscard]] bool is_near() const { return left <= std::min<Duration>(10min, limit / 4); }
};

// By machines that are off.
struct EnergySaved {
  double watts;
  double kilowatt_hours;  // since the pool was opened
};

// Each includes those before it. Only the totals need no plan.
enum class Detail : std::uint8_t { totals, workers, waiting };

// A pool, or an entry that discovers pools, as `status`, `explain` and the metrics show it.
struct Report {
  struct Worker {
    std::string name;
    std::string shape;
    WorkerState state;
    bool busy;
    Duration age;
    std::string why;
    std::optional<Duration> stops_in;
  };
  struct Work {
    std::string id;
    int count;
    std::string why;
    std::string user;
    std::optional<Duration> starts_in{};
  };

  std::string name;
  plan::Hold hold = plan::Hold::none;
  bool healthy = false;
  bool blind = true;
  bool removed = false;  // from the policy
  std::string held_by;   // the daemon that this one stands by for
  std::optional<std::size_t> clusters;
  std::int64_t pending = 0;
  int min = 0;
  int max = 0;
  std::map<std::string, std::array<int, 4>> counts;  // by shape and state
  int living = 0;
  int busy = 0;
  int unstoppable = 0;
  Duration starved_for{};          // of the work that has waited longest with no end in sight
  std::string starved;             // which that is, and why
  Instant answered_at = long_ago;  // of the scheduler; until it first does, when the pool was opened
  Names problems;
  std::optional<EnergySaved> energy;

  double idle_per_hour = 0;
  std::optional<Use> use;
  std::optional<Countdown> countdown;
  Names notices;
  std::vector<Worker> workers;

  std::vector<Work> waiting;
};

// What goes on in a cluster. Valid until the next event.
struct Activity {
  bool blind;
  bool has_workers;
  const UsageTimers& timers;
  const std::vector<const Member*>& others;  // the members that are no worker of ours
};

}  // namespace ebb::engine
