#pragma once

#include <deque>
#include <map>

#include "ebb/forecast/forecast.hpp"
#include "ebb/model/worker.hpp"
#include "ebb/plan/health.hpp"
#include "ebb/plan/quota.hpp"
#include "ebb/plan/waiting.hpp"
#include "ebb/policy/schedule.hpp"

// All that a plan is made from.
namespace ebb::plan {

// What an admin has asked of a pool.
enum class Hold : std::uint8_t { none, paused, draining };

inline std::string_view name_of(Hold hold) {
  if (hold == Hold::none) return "none";
  return hold == Hold::paused ? "paused" : "draining";
}

// Enough for a worker's process to start again and rejoin.
inline constexpr Duration brief_absence = 10s;

// A worker as a plan sees it.
struct Worker {
  std::string_view name;
  const policy::Shape* shape;  // the pool's defaults if its own has left the policy
  const Member* member;        // null if its scheduler does not have it
  std::uint64_t serial;        // the order of creation
  double price;
  Instant requested_at;
  Instant idle_since;
  Instant absent_since;  // from its scheduler, which it had joined
  Instant absent_until;  // after which it is not waited for
  WorkerState state;
  Cause must_leave;  // whatever the plan finds
  bool busy;
  bool holds_results;
  bool may_age;  // it has joined, and there is a way for it to leave
  bool start_failed;
  bool is_reclaimed;  // its provider is going to take it, work or not
  bool was_woken;     // at the request of someone other than a job or ebb

  [[nodiscard]] Gate gate() const { return member != nullptr ? member->gate : Gate::none; }
  [[nodiscard]] bool joined() const { return member != nullptr && member->joined; }
  [[nodiscard]] bool has_work() const { return busy || holds_results; }
  [[nodiscard]] bool is_starting() const { return state == WorkerState::starting; }
  [[nodiscard]] bool in_service() const { return state <= WorkerState::ready; }
};

struct ShapeStatus {
  double price = 0;
  int resting = 0;  // busy workers that the plan need only count
  Obstacle closed = Obstacle::none;
  const forecast::Forecast* forecast = nullptr;  // with `grace: auto`
  std::optional<Duration> boot{};                // as lately seen
};

// The nodes that a job names, or that the scheduler would give it if none were closed.
struct Hint {
  Names nodes;
  int copies = 0;              // of the job, that wait
  Instant offered_at = never;  // since when all of them are open or up
  Backoff failure{};
};

// The search for the closed nodes that waiting work can use. Each round opens one kind after another.
struct Search {
  std::vector<std::size_t> tried;  // the kinds that this round has opened in vain
  std::size_t nodes_left = 0;      // of the kind that is open now
  Instant opened_at = never;       // or when the scheduler last took one of them
  Instant began = never;           // of this round; never between rounds
  Instant passed_over = long_ago;  // work that came before this has had a whole round
  Backoff pause;                   // between rounds

  std::map<std::string, Hint> hints;  // by demand
  Instant asked_at = never;           // while the scheduler is asked for hints
  Instant answered_at = long_ago;
  Backoff question;
};

// The calls about one worker, or those of one verb of upkeep.
struct Calls {
  std::uint64_t awaited = 0;      // the number of the one that is under way
  Instant settled_at = long_ago;  // when the last one ended; reads begun earlier may be out of date
  Backoff retry{};
};

// What a pool remembers from one plan to the next.
struct Experience {
  WaitingList waiting;
  Health health;
  Search search;
  std::deque<std::pair<Instant, std::string>> recent_starts;  // with their shapes
  std::map<Verb, Calls> upkeep;

  [[nodiscard]] Calls calls_of(Verb verb) const { return upkeep.contains(verb) ? upkeep.at(verb) : Calls(); }
};

struct Situation {
  const policy::Pool& policy;
  const Observation& observation;            // the latest, which is out of date while blind
  const std::vector<const Member*>& others;  // the members that are no worker of ours
  const Experience& experience;
  Moment now;
  policy::Limits limits;
  Quotas quotas;
  Hold hold = Hold::none;
  bool blind = false;
  bool retiring = false;  // the pool has left the policy
  bool explains = false;  // the plan is for a reader, and worth more work
  std::vector<ShapeStatus> shapes{};
  std::vector<Worker> workers{};  // but for those at rest
  int resting = 0;
  Quotas payer_budgets{};  // of those who have work, where that is not all one submitter's

  // Null unless the submitter's work may start no machine.
  [[nodiscard]] const Quota* spent_budget(const Submitter& submitter) const;
  [[nodiscard]] std::size_t index_of(const policy::Shape* shape) const {
    return static_cast<std::size_t>(shape - policy.shapes.data());
  }
  [[nodiscard]] std::ptrdiff_t worker_count() const { return std::ssize(workers) + resting; }
  // Of a worker without work.
  [[nodiscard]] Instant idle_since(const Worker& worker) const {
    return std::min(worker.idle_since, now.instant);
  }
};

}  // namespace ebb::plan
