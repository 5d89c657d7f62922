#include "ebb/model/worker.hpp"

#include <array>

namespace ebb {

std::string_view name_of(WorkerState state) {
  constexpr std::array names{"starting", "ready", "draining", "stopping", "gone"};
  return names.at(static_cast<std::size_t>(state));
}

std::string_view name_of(Phase phase) {
  constexpr std::array names{"queued", "boot", "busy", "idle"};
  return names.at(static_cast<std::size_t>(phase));
}

}  // namespace ebb
