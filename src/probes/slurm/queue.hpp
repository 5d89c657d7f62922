#pragma once

#include "cluster.hpp"

namespace ebb::probes::slurm {

struct Queue {
  std::vector<Job> jobs;
  std::map<std::string, std::int64_t> free_licenses{};
  std::int64_t jobs_ended = 0;  // ever
  Moment now{};
};

// Sorts waiting jobs into those that a new node would let run, and the rest.
class QueueReader {
 public:
  // Fills in the observation's needs, demand and blocked work.
  void read(Queue queue, const Cluster& cluster, Observation& observation);

 private:
  // A limit that Slurm named while a node was up. With none up, it says "no nodes" again.
  struct Limit {
    std::string reason;
    std::int64_t jobs_ended = 0;
    int times = 0;
    Instant since{};
    bool showing = false;
  };

  std::optional<std::string> obstacle(const Job& job, const Queue& queue, Observation& observation);
  std::optional<std::string> remembered_limit(const Job& job, const Queue& queue);

  std::unordered_map<std::string, Limit> limits_;
};

}  // namespace ebb::probes::slurm
