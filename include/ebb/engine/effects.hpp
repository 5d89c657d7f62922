#pragma once

#include <variant>

#include "ebb/model/run.hpp"
#include "ebb/plan/situation.hpp"

// What the engine asks of the world. Effects are carried out in their order.
namespace ebb::engine {

using PoolPolicy = std::shared_ptr<const policy::Pool>;
using ScalerPolicy = std::shared_ptr<const policy::ScalerSettings>;
// An answer repeats this number of its question. One that is no longer awaited is ignored.
using CallId = std::uint64_t;

namespace effect {

// Send a Tick then, in place of any that was asked for before.
struct Wake {
  Instant at;
};
// Make the probe and the scalers afresh; or, for an entry that discovers clusters, look for those.
struct Connect {
  PoolPolicy policy;
};
struct Disconnect {};

// Answered by Polled. A check only asks whether a read is worth it.
struct Check {
  CallId id;
};
struct Read {
  CallId id;
  bool has_workers;
  Names suspects;              // workers that their scaler has left out of a list
  std::vector<double> prices;  // by shape, for an hour; none until they are known
};
// Answered by Listing.
struct List {
  CallId id;
  ScalerPolicy scaler;
  Names expected;  // ask whether those of these that it leaves out have ended
};

// Answered by Launched if it starts workers, and else by Answered, at once or in parts.
struct Call {
  struct Subject {
    std::string address;  // if its start gave one
    Resources size;
    Instant boot_deadline;
  };

  CallId id = 0;
  Verb verb = Verb::start;
  Names workers{};
  std::vector<Subject> subjects{};  // one for each worker, except in upkeep and in a replay
  ScalerPolicy scaler{};            // null for a call to the scheduler
  std::shared_ptr<const policy::Shape> shape{};
  std::string text{};             // for a scaler, the address that workers dial; for a removal, its cause
  std::vector<Names> together{};  // of a start: the nodes of each job that has several
  std::vector<Remark> remarks{};  // one for each job, which `workers` then names

  // Such a call waits until its scaler has room, and a start also until its intent is stored. It then asks
  // for its Turn.
  [[nodiscard]] bool waits_for_turn() const { return verb <= Verb::reserve; }
};
// What is left to do of a call whose turn has come, which may be nothing.
struct Begin {
  CallId ticket;
  Call call;
};
struct WarnOwner {
  enum class Topic : std::uint8_t { cleanup, waiting_work };
  Topic topic;
  std::string message;
};

// Answered by LeaseRead and LeaseWritten.
struct ReadLease {};
struct WriteLease {
  std::string text;
};

struct SaveWorkers {
  std::vector<WorkerChange> changes;
};
struct SaveRun {
  std::string worker;
  Run run;
};
struct SaveHold {
  plan::Hold hold;
};
struct SaveTimers {
  UsageTimers timers;
};
struct SaveForecast {
  std::string shape;
  std::string text;
};
struct SaveSize {
  std::string shape;
  Resources size;
};
struct SavePrices {
  std::string name;  // of a shape or a tariff
  PricePoints points;
};
// All that is stored of the pool but its ledger.
struct Erase {};

struct Log {
  LogLine line;
  Duration boot{};  // of a worker that is ready
};
enum class Count : std::uint8_t { failed_stop, failed_call, failed_read, failed_list, pass };

}  // namespace effect

struct Effect {
  std::string pool;  // or an entry; empty for the daemon as a whole
  std::variant<effect::Wake, effect::Connect, effect::Disconnect, effect::Check, effect::Read, effect::List,
               effect::Call, effect::Begin, effect::WarnOwner, effect::ReadLease, effect::WriteLease,
               effect::SaveWorkers, effect::SaveRun, effect::SaveHold, effect::SaveTimers,
               effect::SaveForecast, effect::SaveSize, effect::SavePrices, effect::Erase, effect::Log,
               effect::Count>
      what;
};
using Effects = std::vector<Effect>;

}  // namespace ebb::engine
