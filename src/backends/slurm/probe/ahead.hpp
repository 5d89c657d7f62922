#pragma once

#include <deque>
#include <map>

#include "backends/slurm/probe/snapshot.hpp"

namespace ebb::slurm {

// How long the latest jobs of each user and name have run.
class RunTimes {
 public:
  void learn(const std::vector<Job>& jobs);
  [[nodiscard]] std::optional<Duration> expected_of(const Job& job) const;

 private:
  struct Runs {
    std::deque<std::int64_t> seconds;
    std::pair<std::int64_t, std::string> latest;  // its end and its id
  };

  std::map<std::pair<std::string, std::string>, Runs> runs_;
};

// Adds the jobs whose begin time is known, or that wait for jobs whose end can be guessed.
void add_jobs_ahead(const Snapshot& snapshot, const RunTimes& times, Observation& observation);

}  // namespace ebb::slurm
