#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ebb/model/backoff.hpp"
#include "ebb/model/observation.hpp"
#include "ebb/plan/reason.hpp"

namespace ebb::plan {

// Where the copies of one demand stand.
struct DemandStatus {
  int on_ready = 0;
  int on_starting = 0;  // those asked for in this plan included
  int unmet = 0;
  int stuck = 0;
  Obstacle obstacle = Obstacle::none;

  // The scheduler has had its time to use the capacity that seems to fit, and has not.
  bool doubt_shared_capacity = false;
  std::string_view ignored_worker{};
};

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
  // Learns from where the latest observation's demand stands.
  void note(const std::vector<DemandStatus>& statuses, Instant now);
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
