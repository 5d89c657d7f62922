#pragma once

#include "ebb/cost/history.hpp"
#include "ebb/engine/effects.hpp"

// What the world tells the engine.
namespace ebb::engine {

// What earlier daemons have stored of a pool.
struct Memory {
  struct Worker {
    WorkerRecord record;
    Phase phase;
    ScalerPolicy scaler;  // the settings that started it
  };

  plan::Hold hold = plan::Hold::none;
  UsageTimers timers{};
  std::vector<Worker> workers{};
  std::map<std::string, std::string> forecasts{};        // by shape
  std::vector<std::pair<std::string, Run>> open_runs{};  // by worker
  Instant last_alive = long_ago;
};

struct Spent {
  double today = 0;
  double this_month = 0;
};

namespace event {

struct Tick {};
// The policy, at the start or after a reload. An entry that it no longer has drains, and is then forgotten.
struct Configure {
  std::string owner;
  std::optional<policy::Budget> budget;
  std::string timezone;
  std::vector<std::pair<PoolPolicy, Memory>> entries;  // the memory counts for one that is not open yet
  bool limits_payers = false;                          // some budget is for accounts, users or namespaces
};
// Closes an entry that has no workers, so that it can be opened as something else.
struct Close {};
// The daemon is about to exit.
struct Exit {};
struct StoreHealth {
  bool can_write;
};
// A price feed has been tried.
struct Priced {
  std::string shape;
  std::shared_ptr<const cost::History> prices;  // null if it gave nothing new
};
// The ledger's sums, by pool.
struct Counted {
  std::map<std::string, Spent> spent;
  Instant as_of;
  // By entry. Nothing unless payers have budgets.
  std::optional<std::map<std::pair<std::string, Payer>, Spent>> by_payer{};
};

// From an admin.
struct SetHold {
  plan::Hold hold;
};
struct Dismiss {
  std::string worker;
};
struct Retry {
  std::string worker;  // empty for the whole pool
  bool takes_new_settings = false;
};

// From an entry that discovers clusters: one is new, or has changed.
struct Found {
  PoolPolicy policy;
  std::optional<Memory> memory;  // if an earlier daemon had found it, and this one has not
  bool matches;                  // one that no longer does lets its workers go, and is then forgotten
  bool may_start_workers;
  std::vector<Notice> notices;
};
struct Surveyed {
  bool is_healthy;
  bool holds_nothing;
  Names problems;
};
// Results are to move off members that are not ours.
struct Evacuate {
  Names members;
};

// A probe has news, or with a scaler that has.
struct Changed {
  const policy::ScalerSettings* scaler = nullptr;
};
struct Polled {
  struct Failed {
    std::string problem;
    bool is_silence;  // of the scheduler itself, as opposed to a wrong answer or the way to it being down
  };

  CallId id;
  std::variant<bool, Observation, Failed> result;  // of a check: whether anything has changed
  Instant free_at = long_ago;                      // when the load put on the scheduler so far is paid for
  Duration read_every = forever;
};
struct Listing {
  CallId id;
  std::vector<Listed> listed;
  std::optional<std::string> problem{};
  std::vector<Tariff> tariffs{};
};
// Answered by Begin.
struct Turn {
  CallId ticket;
  CallId id;
  Verb verb;
  Names workers;
};
struct Launched {
  CallId id;
  std::vector<StartResult> results;
};
struct Answered {
  CallId id;
  Verb verb;
  Names workers;  // of upkeep, the nodes whose jobs could not be sent back to the queue
  std::optional<std::string> problem{};
  DrainRefusals refusals{};
};

struct LeaseRead {
  std::string neighbour;            // another daemon on this machine that has the pool, if there is one
  std::string place;                // the same for all daemons that would be neighbours; or empty
  std::optional<std::string> text;  // nothing if it could not be read
};
struct LeaseWritten {
  bool succeeded;
};
struct NeighbourLeft {};

}  // namespace event

struct Event {
  std::string pool;  // or an entry; empty for the daemon as a whole
  std::variant<event::Tick, event::Configure, event::Close, event::Exit, event::StoreHealth, event::Priced,
               event::Counted, event::SetHold, event::Dismiss, event::Retry, event::Found, event::Surveyed,
               event::Evacuate, event::Changed, event::Polled, event::Listing, event::Turn, event::Launched,
               event::Answered, event::LeaseRead, event::LeaseWritten, event::NeighbourLeft>
      what;
};

}  // namespace ebb::engine
