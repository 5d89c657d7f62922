#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ebb/model/resources.hpp"
#include "ebb/model/text.hpp"

namespace ebb {

// What work asks of each worker that it runs on.
struct Need {
  Resources per_piece{};
  Resources per_worker{};     // once on each worker, however many pieces land there
  bool exclusive = false;     // shares its workers with no other work
  std::vector<bool> kinds{};  // by index, the kinds of worker that may run it; empty allows all
  Names only{};               // if not empty, the workers that may run it
  Names except{};

  // How many pieces fit into this much room on one worker.
  [[nodiscard]] int pieces_in(const Resources& free) const {
    if (per_worker == Resources{}) return free.times(per_piece);
    if (!free.holds(per_worker)) return 0;
    Resources rest = free;
    rest.add(per_worker, -1);
    return rest.times(per_piece);
  }
};

// Equal pieces that must all run at once.
struct Part {
  std::size_t need = 0;  // index into Observation::needs
  int pieces = 1;
  int min_workers = 1;
  int max_workers = unbounded;
};

// Work that could run now if fitting workers existed: `count` copies, each with all its parts or none.
struct Demand {
  std::string id;  // stable while the work waits, and fit to show: "job 12"
  int count = 1;
  std::vector<Part> parts{};
  std::uint64_t revision = 0;  // differs once the work under this id has been altered or replaced
};

// Work that waits for something other than a worker.
struct BlockedWork {
  std::string id;
  std::string cause;
};

}  // namespace ebb
