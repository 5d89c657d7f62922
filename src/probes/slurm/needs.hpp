#pragma once

#include "cluster.hpp"

namespace ebb::probes::slurm {

// Turns what a job asks for into parts that the planner can pack, adding their needs to the observation.
class NeedReader {
 public:
  NeedReader(const Cluster& cluster, Observation& observation)
      : cluster_(cluster), observation_(observation) {}

  // Throws Failure if the job asks for something that ebb cannot read.
  const std::vector<Part>& parts_of(const Job& job);

 private:
  std::vector<Part> read(const Job& job);
  [[nodiscard]] std::vector<bool> kinds_for(const Job& job) const;
  [[nodiscard]] std::vector<bool> with_features(std::vector<bool> kinds, std::string_view expression) const;
  [[nodiscard]] std::vector<bool> one_alternative(const Need& need, const Part& part,
                                                  const Names& alternatives) const;
  [[nodiscard]] int most_per_node(const Need& need) const;
  [[nodiscard]] bool allocates(std::string_view resource) const;
  void size(const Job& job, Need& need, Part& part) const;
  void account_for_memory(Need& need) const;
  Part add(Need need, Part part);

  const Cluster& cluster_;
  Observation& observation_;
  std::unordered_map<std::string, std::vector<Part>> known_;  // by all that a job asks for
};

}  // namespace ebb::probes::slurm
