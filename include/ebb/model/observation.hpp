#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ebb/model/ahead.hpp"
#include "ebb/model/demand.hpp"
#include "ebb/model/run.hpp"
#include "ebb/model/usage.hpp"

namespace ebb {

// Workers that the scheduler cannot tell apart.
struct Kind {
  std::string shape;  // empty if the pool cannot start such a worker
  Resources size;
  bool outdated = false;  // its shape now has other nodes
};

// Whether the scheduler may give a member new work.
enum class Gate : std::uint8_t {
  none,  // this scheduler cannot hold work back from a worker
  open,
  closing,  // the scheduler powers it down once it is empty, which cannot be called off
  drained,  // closed by ebb, to stop the worker
  fenced,   // closed by someone else
};

// What a scheduler that picks its nodes holds of a node's machine.
enum class Power : std::uint8_t {
  on,
  off,
  wanted,     // it is to come up, for a job or at someone's request
  unsettled,  // it has no machine, but the scheduler does not count it as off yet
};

// Why a member is not to be stopped for being idle.
enum class Exemption : std::uint8_t {
  none,
  configured,   // in the scheduler's own settings
  maintenance,  // nor for having been fenced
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
  Power power = Power::on;
  Exemption exemption = Exemption::none;
  bool marked = false;    // bears the mark that this daemon started it
  bool starting = false;  // and that mark says that its start has yet to succeed
  bool awaited = false;   // by a job that has been given it, and has not begun
  bool closed = false;    // by ebb, while it is off
  bool rejected = false;  // the scheduler does not accept the machine
  Instant reserved_from = never;
  Instant heard_at = long_ago;
  Instant booted_at = long_ago;  // where the scheduler tells it
  std::string note{};            // why it is fenced
  std::string host{};            // its address, where the scheduler tells it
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

// What only a scheduler that picks its nodes reports.
struct NodeView {
  std::vector<NodeRequest> requests;  // one for each demand
  std::vector<JobAhead> ahead;        // soonest first
  Duration scheduling_time = 1s;      // within which it gives a waiting job a node that has been opened
  Duration planning_time = 1s;        // within which it has looked at every waiting job
  bool shows_plans = false;           // for closed nodes
  bool wants_nodes = true;            // only a dry run goes on with a scheduler that is not set up to
  bool prefers_cheap = true;          // among nodes that are off
  bool preempts = false;              // a job that finds no node may end another
  bool needs_repair = false;
  bool needs_release = false;
  Instant renew_closure_at = never;
  std::optional<std::map<std::string, Remark>> remarks;  // by job; nothing if jobs cannot bear any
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
  NodeView nodes;
  std::optional<GraphAhead> graph;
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
