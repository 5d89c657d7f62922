#pragma once

#include <map>

#include "backends/slurm/client/state.hpp"
#include "ebb/model/observation.hpp"

namespace ebb::slurm {

// As much of Slurm's queue as a pool needs, however long that is.
class Queue {
 public:
  // Only the jobs that wait in one of `partitions` count.
  // `tag` is that of the pool's remarks.
  explicit Queue(Names partitions = {}, Moment now = {}, std::string tag = {})
      : partitions_(std::move(partitions)), read_at_(now), tag_(std::move(tag)) {}

  void add(Job job);
  // The one with its id, which ebb itself has changed.
  void replace(const Job& changed);
  // To be called once all jobs are added.
  void close();

  // Those that have, or had, nodes.
  [[nodiscard]] const std::vector<Job>& placed() const { return placed_; }
  // Of those that it has kept, by the id of their demand.
  [[nodiscard]] std::map<std::string, const Job*> jobs_by_id() const;
  // The most urgent of those that wait for something other than a node.
  [[nodiscard]] const std::vector<Job>& blocked() const { return blocked_.jobs; }
  // Whether a job's begin time has just come, which Slurm notices only at its next round.
  [[nodiscard]] bool has_overdue_job() const;
  // When it may be read again, so that a long queue takes no more of the controller's time than a short one.
  [[nodiscard]] Instant next_read_at() const;
  // Fills in the demand and the blocked work. `kinds` holds the partitions of each kind that is the pool's.
  void report(const std::vector<Names>& kinds, const std::function<bool(const std::string&)>& is_ours,
              Observation& observation) const;

 private:
  // The most urgent jobs, and the number of the rest.
  struct Shortlist {
    std::vector<Job> jobs;
    std::int64_t others = 0;

    void add(Job job);
    void shorten();
  };

  [[nodiscard]] std::optional<std::string> obstacle(const Job& job, Instant& lifts_at) const;

  Names partitions_;
  Moment read_at_;
  std::string tag_;
  std::int64_t size_ = 0;
  std::vector<Job> placed_;
  Shortlist waiting_;
  Shortlist blocked_;

  std::vector<Job> held_;  // by this pool
  std::map<std::pair<std::string, std::string>, int> held_by_submitter_;
};

}  // namespace ebb::slurm
