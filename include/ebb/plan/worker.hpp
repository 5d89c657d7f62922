#pragma once

#include <memory>

#include "ebb/model/observation.hpp"
#include "ebb/model/worker.hpp"
#include "ebb/plan/backoff.hpp"
#include "ebb/policy/policy.hpp"

namespace ebb::plan {

// All that the fleet knows of one worker.
struct Worker : WorkerRecord {
  const policy::Shape* rules = nullptr;
  std::unique_ptr<Member> member;  // as last observed
  std::uint64_t serial = 0;        // the order of creation
  Phase phase = Phase::boot;
  Instant idle_since = never;        // while it is starting: since no work has wanted it
  Duration unwatched_boot = 0s;      // while the scheduler could not be read, or no daemon ran
  Instant absent_since = never;      // it had joined, and its scheduler no longer has it
  bool absent_after_outage = false;  // so its scheduler was probably replaced

  bool was_fenced = false;
  bool woken = false;  // at the request of someone other than a job or ebb
  bool start_failed = false;
  bool rests = false;
  std::size_t place = 0;  // among those that are awake

  bool launch_was_seen = false;         // by this daemon
  bool launching = false;               // its start is being awaited
  bool calling = false;                 // some other call about it is being awaited
  Instant settled_at = long_ago;        // when the last call ended; reads begun earlier may be out of date
  Backoff retry;                        // of failed calls
  Backoff refusals;                     // of drains
  std::optional<DrainRefusal> refusal;  // the latest
  bool drained = false;                 // by ebb, and not seen at work again since
  std::string stop_reason;
  std::string problem;  // the latest from its scaler, or from a call about it

  std::string remark;    // from its scaler
  bool stalled = false;  // its scaler says why it does not come up

  bool adopted = false;        // found running, so its failure says nothing about its shape
  Instant omitted_at = never;  // when its scaler's list first left it out
  Instant omitted_again_at = never;
  Instant unseen_since = never;  // when the previous daemon last ran, until this one has seen it alive
  bool lost = false;             // its scaler no longer has it, and its scheduler shows no work on it
  bool ended = false;            // it no longer exists, whatever its scheduler thinks
  bool vanished = false;         // ended, at some time between two lists

  [[nodiscard]] Instant boot_deadline() const {
    return requested_at + unwatched_boot + rules->scale_up.boot_timeout;
  }
  [[nodiscard]] Gate gate() const { return member != nullptr ? member->gate : Gate::none; }
  [[nodiscard]] bool has_never_joined() const { return phase == Phase::queued || phase == Phase::boot; }
  [[nodiscard]] bool joined() const { return member != nullptr && member->joined; }
  [[nodiscard]] bool busy() const { return !ended && member != nullptr && member->busy; }
  [[nodiscard]] bool holds_results() const { return !ended && member != nullptr && member->holds_results; }
  [[nodiscard]] bool has_work() const { return busy() || holds_results(); }
  // Its scheduler had it up, and now takes its machine to be off.
  [[nodiscard]] bool is_powered_down() const {
    return !has_never_joined() && member != nullptr &&
           (member->power == Power::off || member->power == Power::wanted);
  }
  [[nodiscard]] bool in_service() const {
    return state == WorkerState::starting || state == WorkerState::ready;
  }
};

}  // namespace ebb::plan
