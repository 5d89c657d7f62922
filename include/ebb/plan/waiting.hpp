#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ebb/model/observation.hpp"
#include "ebb/plan/backoff.hpp"
#include "ebb/plan/plan.hpp"

namespace ebb::plan {

// What is remembered of one demand while it waits.
struct Waiting {
  Instant since{};
  Instant changed_at{};           // when its count last moved
  Instant offered_since = never;  // since ready workers have seemed to have room for it
  int count = 0;
  std::uint64_t revision = 0;
  bool wants_own_worker = false;  // busy and foreign workers with room did not get it
  int stuck = 0;                  // copies that an idle worker did not get either
  Backoff futility;
  std::string ignored_worker;
  std::uint64_t seen_in = 0;

  [[nodiscard]] int stuck_at(Instant now) const { return futility.holds(now) ? stuck : 0; }
  void judge_afresh();
};

class WaitingList {
 public:
  // `blind` is how long the scheduler could not be seen before this observation.
  void update(const Observation& observation, Duration blind);
  // Learns from the fates of the latest observation's demand.
  void note(const std::vector<Fate>& fates, Instant now);
  // Forgets which work was set aside.
  void judge_afresh();
  // By index into the latest observation's demand.
  const Waiting& operator[](std::size_t index) const { return *current_[index]; }

 private:
  std::unordered_map<std::string, Waiting> by_id_;
  std::vector<Waiting*> current_;
  std::uint64_t updates_ = 0;
};

}  // namespace ebb::plan
