#pragma once

#include "ebb/engine/events.hpp"

namespace ebb::engine {

// When a pool's scheduler is checked or read. One poll is under way at a time.
struct ReadSchedule {
  CallId awaited = 0;
  Instant began = long_ago;
  Instant needed_at = never;  // a plan needs a read then, whatever the load
  bool is_stale = true;       // a read is due as soon as the load allows
  Instant routine_at = long_ago;
  Instant free_at = long_ago;
  Backoff retry{};

  void need(Instant time) { needed_at = std::min(needed_at, time); }
  [[nodiscard]] Instant read_at(const Observation& latest) const {
    return is_stale ? long_ago : std::min(routine_at, latest.stale_at);
  }
  [[nodiscard]] bool must_read(const Observation& latest, Instant now) const {
    return std::min(needed_at, read_at(latest)) <= now;
  }
  [[nodiscard]] Instant due_at(const Observation& latest, Duration interval) const {
    if (awaited != 0) return never;
    const Instant paced = std::max(std::min(read_at(latest), after(began, interval)), free_at);
    return std::max(std::min(needed_at, paced), retry.until);
  }

  void succeeded(Duration read_every, Instant now) {
    needed_at = never;  // the next plan asks again if it must
    routine_at = after(now, read_every);
    retry = {};
  }
  void failed(Instant now) {
    retry.fail(now, 100ms, 2s);
    is_stale = true;
  }
};

// The same for one scaler's list.
struct ListSchedule {
  CallId awaited = 0;
  Instant began = long_ago;
  Instant needed_at = long_ago;  // ahead of the routine one
  Instant routine_at = never;
  Backoff retry{};

  void need(Instant time) { needed_at = std::min(needed_at, time); }
  [[nodiscard]] Instant due_at() const {
    return awaited != 0 ? never : std::max(std::min(needed_at, routine_at), retry.until);
  }

  void begin(CallId id, Instant now) {
    awaited = id;
    began = now;
    if (needed_at <= now) needed_at = never;
  }
  void succeeded(Duration every, Instant now) {
    routine_at = now + every;
    // However often it is asked for, listing takes at most half of the time.
    retry = {.until = now + std::min<Duration>(now - began, 1s)};
  }
  void failed(Duration every, Instant now) {
    routine_at = now;
    retry.fail(now, std::min<Duration>(1s, every), every);
  }
};

}  // namespace ebb::engine
