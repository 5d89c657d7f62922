#pragma once

#include "ebb/plan/situation.hpp"
#include "stop_permit.hpp"

namespace ebb::engine {

struct Provider;

struct Starting {
  Instant idle_since = never;  // since no work has wanted it
  bool was_fenced = false;     // when it was asked for
};
struct Ready {
  Instant idle_since = never;
  Instant absent_since = never;  // from its scheduler
  Duration patience{};           // with that absence
  bool may_be_closed = false;    // by a drain of ours that was called off
};
struct Draining {
  plan::Reason reason;
  bool has_taken_hold = false;  // the latest call to drain it succeeded
};
struct Stopping {
  plan::Reason reason;
};
struct Gone {};
using State = std::variant<Starting, Ready, Draining, Stopping, Gone>;  // in the order of WorkerState

namespace move {
struct Join {};
struct Drain {
  plan::Reason reason;  // none if the drain only goes on
};
struct Keep {
  plan::Reason reason;
};
struct Stop {
  StopPermit permit;
  plan::Reason reason;
};
struct End {};  // its scaler has stopped it
}  // namespace move
using Move = std::variant<move::Join, move::Drain, move::Keep, move::Stop, move::End>;

// Throws logic_error for a move that the state does not allow.
State next_state(State state, Move move);

// Whether a worker exists, as far as its scaler tells.
struct Presence {
  enum class Level : std::uint8_t {
    present,
    omitted,        // from a list
    omitted_twice,  // a read begun at `decided_at` can tell what that means
    lost,           // and its scheduler shows no work on it
    ended,          // in so many words, whatever its scheduler thinks
    vanished,       // the same, at some time between two lists
  };

  Level level = Level::present;
  bool was_listed = false;
  Instant since = never;  // it has not been present
  Instant decided_at = never;
  Instant unseen_since = never;  // when the previous daemon last ran, until this one has seen it alive

  [[nodiscard]] bool is_lost() const { return level >= Level::lost; }
  [[nodiscard]] bool has_ended() const { return level >= Level::ended; }
};

// How this daemon came to know a worker.
enum class Origin : std::uint8_t {
  started,
  woken,     // started at the request of someone other than a job or ebb
  restored,  // from the store
  adopted,   // found running, so its failure says nothing about its shape
  returned,  // adopted, although its scaler had called it gone
};

// How a worker's start is going.
struct StartProgress {
  Launch launch = Launch::unanswered;
  std::uint64_t awaited = 0;  // the call, until it is answered
  bool has_had_turn = true;
  bool has_failed = false;
  bool is_stalled = false;  // its scaler says why it does not come up
  Duration unwatched{};     // while the scheduler could not be read, or no daemon ran
};

struct Refusal {
  DrainRefusal latest;
  Backoff retry;
};

// All that the engine knows of one worker.
struct Worker {
  std::string name;
  std::string shape;
  const policy::Shape* rules = nullptr;  // the pool's defaults if its shape has left the policy
  Provider* provider = nullptr;          // with the settings that started it
  std::unique_ptr<Member> member;        // as last read
  State state;
  Presence presence;
  StartProgress start;
  plan::Calls calls;  // other than its start
  Phase phase = Phase::boot;
  Origin origin = Origin::started;
  bool started_by_us = true;
  Instant requested_at{};
  Instant leave_by = never;
  Duration minimum{};      // that it is billed for
  plan::Reason dismissal;  // why it goes as soon as its work allows
  std::unique_ptr<Refusal> refusal;

  std::string version;    // of the size and template that it was made from
  std::string scheduler;  // the identity of the one that it serves
  std::string address;
  std::string space;
  std::string tariff;
  std::string problem;  // the latest from its scaler, or from a call about it
  std::string remark;   // from its scaler

  std::uint64_t serial = 0;          // the order of creation
  std::uint64_t seen_in = 0;         // the latest read or list that had it
  std::optional<std::size_t> place;  // among those that are awake

  template <class Which>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Which>(state);
  }
  [[nodiscard]] WorkerState state_name() const { return static_cast<WorkerState>(state.index()); }
  [[nodiscard]] bool in_service() const { return is<Starting>() || is<Ready>(); }
  [[nodiscard]] bool is_past_draining() const { return is<Stopping>() || is<Gone>(); }
  // Null unless it is in service.
  Instant* idle_timer();
  [[nodiscard]] Instant idle_since() const;
  // None unless it is draining or stopping.
  [[nodiscard]] const plan::Reason& stop_reason() const;
  [[nodiscard]] const std::string& price_name() const { return tariff.empty() ? shape : tariff; }
  [[nodiscard]] Instant boot_deadline() const {
    return requested_at + start.unwatched + rules->scale_up.boot_timeout;
  }
  [[nodiscard]] Instant refused_until() const { return refusal ? refusal->retry.until : long_ago; }
  [[nodiscard]] bool has_never_joined() const { return phase == Phase::queued || phase == Phase::boot; }
  [[nodiscard]] bool may_yet_join() const {
    return phase == Phase::boot && !presence.is_lost() && start.launch != Launch::failed;
  }

  [[nodiscard]] Gate gate() const { return member != nullptr ? member->gate : Gate::none; }
  [[nodiscard]] bool joined() const { return member != nullptr && member->joined; }
  [[nodiscard]] bool busy() const { return !presence.has_ended() && member != nullptr && member->busy; }
  [[nodiscard]] bool holds_results() const {
    return !presence.has_ended() && member != nullptr && member->holds_results;
  }
  [[nodiscard]] bool has_work() const { return busy() || holds_results(); }
  [[nodiscard]] bool is_awaited() const { return member != nullptr && member->awaited; }
  [[nodiscard]] bool holds_up_a_job() const { return is_awaited() && !joined(); }
  // Its scheduler has yet to be told that its start succeeded.
  [[nodiscard]] bool is_marked_starting() const { return member != nullptr && member->starting; }
  // Its scheduler had it up, and now takes its machine to be off.
  [[nodiscard]] bool is_powered_down() const {
    return !has_never_joined() && member != nullptr &&
           (member->power == Power::off || member->power == Power::wanted);
  }
};

}  // namespace ebb::engine
