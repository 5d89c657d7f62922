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
  park,          // probe: keep work off members that are switched off
  repair,        // probe: tell the scheduler again what it has forgotten
  keep,          // no call: a draining worker returns to service
};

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
