#pragma once

#include <unordered_map>

#include "marks.hpp"

namespace ebb::probes::slurm {

// What Slurm matches a job against, for the nodes of one Kind.
struct Traits {
  Names features;
  Names partitions;
  std::string reservation;
  int threads_per_core = 1;
};

// The nodes of an observation, as needed to read its jobs.
struct Cluster {
  const Configuration* configuration = nullptr;
  Names partitions;            // those that the pool serves
  std::vector<Traits> traits;  // by kind
  std::unordered_map<std::string, std::size_t> kind_of;
};

// By node, the shape that lists it or that it is a placeholder of.
using NodeShapes = std::unordered_map<std::string, std::string>;

// Fills in the observation's kinds and members. `partitions` may be empty, for all that hold the pool's
// nodes.
Cluster survey(const std::vector<Node>& nodes, const std::vector<Job>& jobs, const NodeShapes& shapes,
               const Marks& marks, Names partitions, Observation& observation);

// Adds the notice, unless there is one with its key.
void notice_once(Observation& observation, std::string key, std::string text);

}  // namespace ebb::probes::slurm
