#include "ebb/model/worker.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace ebb {

std::string_view name_of(WorkerState state) {
  constexpr std::array names{"starting", "ready", "draining", "stopping", "gone"};
  return names.at(static_cast<std::size_t>(state));
}

std::string_view name_of(Phase phase) {
  constexpr std::array names{"queued", "boot", "busy", "idle"};
  return names.at(static_cast<std::size_t>(phase));
}

bool may_move(WorkerState from, WorkerState to) {
  using enum WorkerState;
  constexpr std::array moves{
      std::pair{starting, ready},     // it joined its scheduler
      std::pair{starting, draining},  // its start failed, timed out or is no longer needed
      std::pair{ready, draining},     // it is idle, old, lost or told to leave
      std::pair{draining, ready},     // the drain found work, or was refused
      std::pair{draining, stopping},  // a fresh read found no work
      std::pair{stopping, gone},      // its scaler says so
  };
  return std::ranges::find(moves, std::pair{from, to}) != moves.end();
}

}  // namespace ebb
