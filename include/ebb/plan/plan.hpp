#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ebb/model/action.hpp"
#include "ebb/model/observation.hpp"
#include "ebb/plan/backoff.hpp"
#include "ebb/plan/forecast.hpp"
#include "ebb/policy/schedule.hpp"

namespace ebb::plan {

struct Worker;

// What an admin has asked of a pool.
enum class Hold : std::uint8_t { none, paused, draining };

inline std::string_view name_of(Hold hold) {
  if (hold == Hold::none) return "none";
  return hold == Hold::paused ? "paused" : "draining";
}

inline Hold hold_named(std::string_view name) {
  if (name == name_of(Hold::paused)) return Hold::paused;
  return name == name_of(Hold::draining) ? Hold::draining : Hold::none;
}

struct Finances {
  std::vector<double> prices{};  // by shape, for an hour from now; the policy's own if there are none
  // How much more the workers may cost an hour. Below zero they cost too much, and minus infinity once a
  // day's or a month's budget is spent.
  double room = std::numeric_limits<double>::infinity();
  std::string budget{};  // the one that leaves the least
  bool known = true;     // not until the prices and the ledger have first been read
};

// What is settled outside the pool, and handed to each of its plans.
struct Conditions {
  Hold hold = Hold::none;
  bool can_record = true;  // no worker starts unless the intent can be stored first
  int room = unbounded;    // for more workers, under a max that the pool shares with others
  Finances finances{};
  WallTime wall{};        // of the plan's time
  bool explains = false;  // every worker is to get a verdict, in full words
  bool retiring = false;  // the pool has left the policy
};

// Why no worker is started for some work. Later ones are nearer to a start.
enum class Obstacle : std::uint8_t {
  none,
  no_shape,
  never_enough,
  no_node,
  shape_max,
  scaler_blind,
  unready,
  backing_off,
  cannot_record,
  pool_draining,
  cleaned_up,
  shared_max,
  budget,
  pool_max,
  per_minute,
  grace,
  scheduler,  // nothing of ours holds it back
};

// Where the copies of one demand stand.
struct Fate {
  int on_ready = 0;
  int on_starting = 0;  // those asked for in this plan included
  int unmet = 0;
  int stuck = 0;
  Obstacle obstacle = Obstacle::none;

  // The scheduler has had its time to use the capacity that seems to fit, and has not.
  bool doubt_shared_capacity = false;
  std::string_view ignored_worker{};
};

// Why a worker is alive.
struct Verdict {
  const Worker* worker = nullptr;
  std::string_view why;
  Instant until = never;
  bool wanted = false;  // by waiting work, `min`, `spare` or a forecast
  bool may_rest = false;
};

// What a plan makes of one shape's forecast.
struct Foresight {
  bool has_sight = false;
  std::optional<Outlook> revised;
  std::string why_kept;
  std::string why_not_kept;
  std::string why_started;
};

// The nodes that a job names, or that the scheduler would give it if none were closed.
struct Hint {
  Names nodes;
  int copies = 0;              // of the job, that wait
  Instant offered_at = never;  // since when all of them are open or up
  Backoff failure{};
};

// The search for the closed nodes that waiting work can use. Each round opens one kind after another.
struct Search {
  std::vector<std::size_t> tried;  // the kinds that this round has opened in vain
  std::size_t nodes_left = 0;      // of the kind that is open now
  Instant opened_at = never;       // or when the scheduler last took one of them
  Instant began = never;           // of this round; never between rounds
  Instant passed_over = long_ago;  // work that came before this has had a whole round
  Backoff pause;                   // between rounds

  std::map<std::string, Hint> hints;  // by demand
  Instant asked_at = never;           // while the scheduler is asked for hints
  Instant answered_at = long_ago;
  Backoff question;
};

// Valid until its fleet next hears from the outside.
struct Plan {
  std::vector<Action> actions;
  // For each start, in the order of the packing, its action. The next plan must meet the workers in that
  // order to fit the same work on them.
  std::vector<std::size_t> start_order;
  std::vector<Fate> fates;            // one for each demand of the observation; none while blind or paused
  std::vector<Verdict> verdicts;      // in the fleet's order, if there is one for each worker
  std::vector<Foresight> foresights;  // by shape, if any has `grace: auto`
  policy::Limits limits;
  bool judges_all = false;  // otherwise the workers at rest have no verdict
  std::vector<Notice> notices;
  Search search;
  std::string budget;
  Instant wake_at = never;  // when to plan again if nothing happens
  Instant read_at = never;  // a read begun at this time or later is needed
};

}  // namespace ebb::plan
