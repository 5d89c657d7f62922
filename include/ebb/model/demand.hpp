#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ebb/model/payer.hpp"
#include "ebb/model/resources.hpp"
#include "ebb/model/text.hpp"

namespace ebb {

// What work asks of each worker that it runs on.
struct Need {
  Resources per_piece{};
  bool exclusive = false;  // shares its workers with no other work

  // How many pieces fit into this much room on one worker.
  [[nodiscard]] int pieces_in(const Resources& free) const { return free.times(per_piece); }
};

// Equal pieces that must all run at once.
struct Part {
  std::size_t need = 0;  // index into Observation::needs
  int pieces = 1;
  int min_workers = 1;
};

// Work that could run now if fitting workers existed: `count` copies, each with all its pieces or none.
struct Demand {
  std::string id;  // stable while the work waits, and fit to show: "job 12"
  int count = 1;
  Part part{};
  std::uint64_t revision = 0;  // differs once the work under this id has been altered or replaced
};

// What a scheduler that picks its nodes says of a demand.
struct NodeRequest {
  int nodes = 1;  // at least, for each copy
  std::int64_t millicores = 0;
  std::vector<bool> kinds{};  // by index, those in its partitions
  Names named{};              // by the work itself
  Names planned{};            // by the scheduler, for when they are no longer closed
  Names given{};              // it has these, and waits for them to come up
  std::string reason{};       // the scheduler's word for why it waits; empty until it has looked at the work
  Submitter submitter{};
};

// Work that waits for something other than a worker.
struct BlockedWork {
  std::string id;
  std::string cause;
  std::string user{};
};

// What ebb writes on a job that it holds back, for its submitter to read.
struct Remark {
  std::string text{};
  bool holds = false;  // the scheduler gives the job no node

  bool operator==(const Remark&) const = default;
};

}  // namespace ebb
