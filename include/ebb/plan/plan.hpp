#pragma once

#include "ebb/plan/situation.hpp"

namespace ebb::plan {

// What a plan waits for, and so when the next one is due.
struct Timers {
  Instant now;
  Instant read_began;       // of the observation
  Instant wake_at = never;  // when to plan again if nothing happens
  Instant read_at = never;  // a read begun at this time or later is needed

  // Has the next plan made at `time`, or returns true if that has come.
  bool await(Instant time) {
    if (time > now) wake_at = std::min(wake_at, time);
    return time <= now;
  }
  // Has a read begun at `time`, or returns true if the observation is that new.
  bool await_read(Instant time) {
    if (read_began < time) read_at = std::min(read_at, time);
    return read_began >= time;
  }
  void plan_again() { wake_at = now; }
};

// What a plan makes of one worker.
struct Verdict {
  const Worker* worker = nullptr;
  Cause leaving = Cause::none;  // why it must go, whatever the demand
  Cause kept = Cause::none;     // why it stays although idle
  bool absent = false;          // from its scheduler, which so can give it no work
  bool claimed = false;         // by waiting work
  bool makes_room = false;      // for a worker that waiting work can use
  bool has_no_use = false;      // for the rest of the graph, so it need not wait for its grace
  std::string_view kept_for{};  // a job that is expected
  Instant kept_until = never;   // by a forecast, if no work comes

  [[nodiscard]] bool is_leaving() const { return leaving != Cause::none; }
  [[nodiscard]] bool is_wanted() const { return claimed || kept != Cause::none; }
  [[nodiscard]] bool is_going() const { return !worker->in_service() || is_leaving(); }
};

struct Start {
  std::size_t shape;
  std::string_view node;  // empty unless the scheduler knows its workers ahead
  Reason reason;
};

// What a plan makes of one shape's forecast.
struct ForecastUse {
  std::optional<forecast::Outlook> revised;
  forecast::Reserve reserve;
};

// Valid as long as its situation.
struct Plan {
  Timers timers;
  std::vector<Verdict> verdicts{};  // one for each worker of the situation
  std::vector<Start> starts{};      // in the order in which the next plan must meet them
  std::vector<std::pair<Verb, Names>> upkeep{};
  std::vector<DemandStatus> demand{};                   // none while blind or paused
  std::vector<std::optional<ForecastUse>> forecasts{};  // by shape, as far as any has one
  std::optional<Search> search{};
  bool is_slowed = false;                 // by `per_minute`
  bool results_have_taker = false;        // a worker stays to which they can move
  const Worker* last_to_leave = nullptr;  // of those that hold results and must all go
};

// Which workers a pool should have now, and why.
Plan make_plan(const Situation& situation);

}  // namespace ebb::plan
