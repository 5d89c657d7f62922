#pragma once

#include <cstdint>
#include <string>

#include "ebb/model/text.hpp"

namespace ebb {

enum class Verb : std::uint8_t {
  start,         // scaler: make workers
  resume_start,  // scaler: learn what became of a start that an earlier daemon asked for
  stop,          // scaler: end workers
  admit,         // probe: let members take work
  drain,         // probe: keep new work off members, and move their results
  forget,        // probe: these workers are gone
  keep,          // no call: a draining worker returns to service

  // The upkeep of a scheduler that picks its nodes. These concern nodes, which need not be workers.
  close,       // keep work off these nodes, which are off, and off no others
  ask_plans,   // have the scheduler plan as if they opened soon, until the next `close`
  requeue,     // send the jobs that wait for these nodes back to the queue, and power the nodes down
  give_up,     // the same, although jobs that cannot be sent back fail
  switch_off,  // record that these nodes have no machine, so that they can be asked for
  repair,      // tell the scheduler what it lacks or has forgotten
  release,     // undo all that the pool holds closed
};

inline bool is_upkeep(Verb verb) { return verb >= Verb::close; }

struct Action {
  Verb verb = Verb::start;
  std::string shape{};
  Names workers{};       // for a start, an empty name is one that the fleet will make up
  std::string reason{};  // completes the sentence: "for 12 waiting jobs", "idle for 5m"
};

enum class Level : std::uint8_t { debug, info, warning, error };

// One line of the journal.
struct Event {
  Level level = Level::info;
  std::string name;
  std::string message;
  std::string shape{};
  Names workers{};
};

}  // namespace ebb
