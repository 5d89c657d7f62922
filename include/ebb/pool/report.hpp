#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ebb/plan/fleet.hpp"

namespace ebb::pool {

// A pool as `status` and `explain` show it.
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
  };

  std::string name;
  plan::Hold hold = plan::Hold::none;
  bool healthy = false;
  std::int64_t pending = 0;
  int min = 0;
  int max = 0;
  std::optional<std::size_t> clusters;  // of an entry that discovers them
  double idle_per_hour = 0;
  std::optional<Use> use;
  std::optional<plan::Countdown> countdown;
  Names problems;
  Names notices;
  std::vector<Worker> workers;
  std::vector<Work> waiting;  // only if asked for
};

Report make_report(const plan::Fleet& fleet, plan::Conditions conditions, Instant now, bool with_waiting);

}  // namespace ebb::pool
