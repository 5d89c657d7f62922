#pragma once

#include <optional>

#include "ebb/engine/report.hpp"

namespace ebb::engine {

// How long a cluster has gone unused, or its scheduler silent.
class UsageClock {
 public:
  void restore(UsageTimers timers, const policy::Pool& pool);
  // `stuck`: no worker is going to run the waiting work.
  void observed(const std::optional<Usage>& usage, bool stuck, Instant began, Instant ended);
  // A check found that nothing has changed.
  void confirmed(Instant began, Instant ended);
  // `silent`: the scheduler itself gave no answer, as opposed to a wrong one or the way to it being down.
  void failed(bool silent, Instant now);
  void set_removal(Removal removal) { timers_.removal = removal; }

  [[nodiscard]] const UsageTimers& timers() const { return timers_; }
  [[nodiscard]] bool is_removed() const { return timers_.removal != Removal::none; }
  // That, and found unused by this daemon. What an earlier one stored may be out of date.
  [[nodiscard]] bool found_abandoned() const { return is_removed() && has_read_; }
  [[nodiscard]] bool answers() const { return answered_at_ != never; }
  [[nodiscard]] bool has_given_up(const policy::Pool& pool) const;
  [[nodiscard]] std::optional<Countdown> countdown(const policy::Pool& pool) const;

 private:
  UsageTimers timers_;
  Instant answered_at_ = never;  // of the latest poll, if it succeeded
  Instant silent_at_ = never;    // of the latest poll, if it met silence
  bool has_read_ = false;
  bool clients_are_activity_ = true;
};

}  // namespace ebb::engine
