#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ebb/model/money.hpp"
#include "ebb/model/time.hpp"

namespace ebb {

enum class WorkerState : std::uint8_t { starting, ready, draining, stopping, gone };

// What became of the request to start a worker.
enum class Launch : std::uint8_t {
  unanswered,
  unknown,  // the worker was found, not started by this process
  accepted,
  failed,
};

// What a worker's time is spent on.
enum class Phase : std::uint8_t { queued, boot, busy, idle };

std::string_view name_of(WorkerState state);
std::string_view name_of(Phase phase);

// What is kept of a worker across restarts.
struct WorkerRecord {
  std::string name;
  std::string shape;
  std::string version{};  // of the size and template that it was made from
  std::string scaler{};   // the identity of the scaler that can stop it
  std::string source{};   // the identity of the scheduler that it serves
  std::string address{};
  WorkerState state = WorkerState::starting;
  Launch launch = Launch::unanswered;
  bool started_by_us = true;
  bool listed = false;       // its scaler has listed it at least once
  std::string must_leave{};  // why it goes as soon as its work allows
  Instant requested_at{};
  Duration minimum{};    // that it is billed for
  std::string space{};   // its namespace, where its provider has those
  std::string tariff{};  // empty if it costs what its shape does
  std::string user{};    // whose cluster it serves, where that is one person's
};

// A step in a worker's life, for the store. A worker that is gone ended `at`.
struct WorkerChange {
  WorkerRecord worker;
  Phase phase = Phase::boot;
  Instant at{};
  bool estimated = false;
};

// What a worker really costs, where that is not its shape's price. Workers with one name share the prices.
struct Tariff {
  std::string name;  // begins with '@', unlike a shape's
  PricePoints prices;
};

// A worker as its scaler sees it.
struct Listed {
  std::string name;
  std::optional<std::string> version{};
  bool provisional = false;  // known only from a call under way, so the next list may well leave it out
  bool queued = false;       // it waits for its provider, and neither boots nor costs yet
  bool stopping = false;
  bool ended = false;               // it will never work again, and only its remains are left
  bool vanished = false;            // it ended at some time since the last list
  bool is_present_machine = false;  // and for certain no earlier one of its name
  bool failed = false;              // it ended by a fault of its own
  std::string problem{};            // why it ended, or why it does not come up
  std::string must_leave{};         // why its provider wants it gone
  Instant leave_by = never;         // when its provider takes it, work or not
  bool is_unprotected = false;      // its scaler has something to repair
  std::shared_ptr<const Tariff> tariff{};
  std::string remark{};  // for `explain`
  std::string space{};
};

// A scheduler's word that a worker cannot be drained just now.
struct DrainRefusal {
  enum class Cause : std::uint8_t { results, running_work };

  std::string name;
  Cause cause = Cause::results;
  std::string why = "its results have nowhere to go";
};
using DrainRefusals = std::vector<DrainRefusal>;

// A scaler's answer to one request to start a worker.
struct StartResult {
  enum class Outcome : std::uint8_t { accepted, failed, no_capacity, throttled, unknown };

  std::string name;
  Outcome outcome = Outcome::accepted;
  std::string problem{};
  std::string address{};
  bool costs = true;  // not while it waits in its provider's queue, nor if it never got there
  std::shared_ptr<const Tariff> tariff{};
};

}  // namespace ebb
