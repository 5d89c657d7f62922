#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ebb/model/demand.hpp"
#include "ebb/model/resources.hpp"
#include "ebb/model/text.hpp"
#include "ebb/model/time.hpp"

// Work that is announced before it can run.
namespace ebb {

// Tasks of one thread each that are equally far from running.
struct Stage {
  std::int64_t tasks = 0;
  double seconds = 0;    // that are left of them all
  double longest = 0;    // of one
  bool is_known = true;  // from the times of tasks like them
};

struct GraphAhead {
  std::vector<Stage> stages;  // in their order, from those that can run now
  bool is_whole = true;       // no more follow
  // The longest time between two of the latest graphs, if those came close together.
  std::optional<Duration> period{};
};

// A job that is expected to become able to run.
struct JobAhead {
  std::string id;
  Instant at;
  Duration doubt{};     // how much later that may well be
  int boots_first = 0;  // of the jobs before it, which come on top
  int nodes = 1;
  Need on_a_node{};
  std::vector<bool> kinds{};  // by index, those that it could run on
  Names named{};              // by the job itself
  Names freed{};              // by the jobs that it waits for
  Submitter submitter{};
};

}  // namespace ebb
