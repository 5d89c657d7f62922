#pragma once

#include <cstdint>
#include <string>

#include "ebb/model/text.hpp"

namespace ebb {

// What ebb asks of a scheduler or a provider.
enum class Verb : std::uint8_t {
  start,         // scaler: make workers
  resume_start,  // scaler: learn what became of a start that an earlier daemon asked for
  stop,          // scaler: end workers
  reserve,       // probe: these nodes are about to start
  admit,         // probe: let members take work
  drain,         // probe: keep new work off members, and move their results
  forget,        // probe: these nodes have lost their machines
  keep,          // no call: a draining worker returns to service

  // Upkeep, which concerns a pool as a whole. First that of a scheduler that picks its nodes.
  close,       // keep work off these nodes, which are off, and off no others
  ask_plans,   // have the scheduler plan as if they opened soon, until the next `close`
  requeue,     // send the jobs that wait for these nodes back to the queue, and power the nodes down
  give_up,     // the same, although jobs that cannot be sent back fail
  switch_off,  // record that these nodes have no machine, so that they can be asked for
  repair,      // tell the scheduler what it lacks or has forgotten
  release,     // undo all that the pool holds closed
  remark,      // write on jobs why they wait, and hold or release them

  evacuate,         // probe: drain members that are not ours
  readmit,          // probe: admit those of them that have not left
  protect,          // scaler: keep its provider from taking workers away
  prepare_removal,  // do all that can be done ahead of `remove`
  remove,           // delete the cluster
};

inline bool is_upkeep(Verb verb) { return verb >= Verb::close; }

enum class Level : std::uint8_t { debug, info, warning, error };

// One line of the journal.
struct LogLine {
  Level level = Level::info;
  std::string event;
  std::string message;
  std::string shape{};
  Names workers{};
};

}  // namespace ebb
