#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ebb/model/demand.hpp"
#include "ebb/model/run.hpp"
#include "ebb/model/usage.hpp"

namespace ebb {

// Workers that the scheduler cannot tell apart.
struct Kind {
  std::string shape;  // empty if the pool cannot start such a worker
  Resources size;
  bool fixed_names = false;  // its workers are members that the scheduler knows while they are off
};

// Whether the scheduler may give a member new work.
enum class Gate : std::uint8_t {
  none,  // this scheduler cannot hold work back from a worker
  open,
  parked,   // closed by ebb, while the worker is off or starting
  drained,  // closed by ebb, to stop the worker
  fenced,   // closed by someone else
};

// What a drain does on a scheduler.
enum class Drain : std::uint8_t {
  closes,            // the worker gets no more work, and stays a member
  removes,           // it also hands its results over and leaves; one that has yet to join is not held back
  removes_and_bars,  // and none can join under its name afterwards
  impossible,
};

// A worker as its scheduler sees it.
struct Member {
  std::string name;
  std::optional<std::size_t> kind{};  // index into Observation::kinds
  Resources free{};
  Gate gate = Gate::none;
  bool joined = true;
  bool busy = false;
  bool holds_results = false;
  bool marked = false;         // bears the mark that this daemon started it
  bool needs_parking = false;  // it is switched off, yet the scheduler could give it work
  bool needs_repair = false;   // the scheduler has forgotten its address
  Instant heard_at = long_ago;
  std::string note{};  // why it is fenced
  std::string host{};  // its address, where the scheduler tells it
};

// A remark for the admin that holds for a while. It is logged when its key first appears.
struct Notice {
  std::string key;
  std::string text;
};

// The fewest workers that the pool needs just now, whatever waits.
struct Floor {
  int workers = 0;
  std::string purpose{};  // completes "for ..."
};

// One complete answer from a scheduler.
struct Observation {
  Instant began{};
  Instant ended{};
  std::vector<Kind> kinds;
  std::vector<Need> needs;
  std::vector<Demand> demand;  // most urgent first
  std::vector<BlockedWork> blocked;
  std::vector<Member> members;
  bool changes_only = false;  // a worker of ours that is not among the members is as it was
  std::vector<Notice> notices;
  std::vector<std::pair<std::string, Run>> runs;  // by worker, the jobs that run or have lately ended
  Floor floor;
  std::optional<Usage> usage;  // from a scheduler whose whole cluster can be abandoned

  std::string work_noun = "job";
  std::string scheduler_address;
  Drain drain = Drain::closes;
  bool unseen_work = false;      // some work began and ended since the last answer
  Duration placement_time = 5s;  // within which the scheduler uses an idle worker that fits
  Duration heartbeat = 0s;       // the longest that a live member stays silent
  Instant stale_at = never;      // when the answer will change although nothing happens

  [[nodiscard]] bool drain_removes() const {
    return drain == Drain::removes || drain == Drain::removes_and_bars;
  }
};

}  // namespace ebb
