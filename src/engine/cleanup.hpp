#pragma once

#include "fleet.hpp"

namespace ebb::engine {

// Deletes a cluster that has been abandoned. It watches the usage clock, prepares the removal, confirms the
// abandonment by a read begun after that, and only then removes. The clock stores the last two moves.
class Cleanup {
 public:
  explicit Cleanup(UsageTimers saved) : saved_(std::move(saved)) {}

  // To be called after each poll. `read_began` is long ago for a mere check. Returns whether a removal began.
  bool follow_poll(Fleet& fleet, const std::optional<Countdown>& countdown, Instant read_began);
  void follow_answer(Fleet& fleet, const event::Answered& answer);
  void save(const Fleet& fleet);
  void retry() { retry_ = {}; }
  [[nodiscard]] bool needs_read() const { return std::holds_alternative<Confirming>(stage_); }
  [[nodiscard]] const Fault& fault() const { return fault_; }

 private:
  struct Watching {};
  struct Calling {
    CallId id;
  };
  struct Confirming {
    Instant since;
  };

  void call(const Fleet& fleet, Verb verb, std::string cause);

  std::variant<Watching, Calling, Confirming> stage_;
  Backoff retry_;
  Fault fault_{"cleanup_failed"};
  bool has_warned_ = false;
  UsageTimers saved_;
  Instant saved_at_ = long_ago;
};

}  // namespace ebb::engine
