#pragma once

#include <set>

#include "ebb/runtime/runtime.hpp"
#include "remover.hpp"

namespace ebb::discovery {

// One discovered cluster, and the pool that it has become.
class Cluster {
 public:
  struct Place {
    std::shared_ptr<kube::Client> client;
    std::shared_ptr<const Scope> scope;
    std::string space;
    std::string service;
  };

  Cluster(runtime::Runtime& runtime, const std::string& name, const Place& place);

  // Tells the engine of any change. One that no longer `matches` the entry only lets its workers go.
  void update(const std::shared_ptr<const policy::Pool>& entry, const ClusterObjects& objects, bool matches);
  // Adds the names of the pods, other than ebb's own workers, that must not be evicted now.
  void add_pods_in_use(const Space& space, const ClusterObjects& objects, const kube::Protection& protection,
                       std::set<std::string>& pods);

  // To shrink a group, the operator has Dask retire any worker, and fails again and again if that is one of
  // ebb's. So ebb takes the group's own surplus workers out, each once it has handed its results over.
  void shrink_groups(const Space& space, const ClusterObjects& objects, std::vector<Task<>>& calls);
  // The engine forgets one that no longer matches, once it has no workers.
  [[nodiscard]] bool is_open() const { return runtime_.engine().policy_of(name_) != nullptr; }

 private:
  void evacuate(Names members);

  runtime::Runtime& runtime_;
  std::string name_;
  Place place_;
  std::shared_ptr<Link> link_;
  std::shared_ptr<ClusterRemover> remover_;

  std::shared_ptr<const policy::Pool> entry_;
  std::string inputs_;
  ClusterPolicy policy_;
  bool matches_ = false;
  Names complained_of_;
  Instant evacuated_at_ = long_ago;
  Instant had_workers_at_ = long_ago;
  std::map<std::string, Instant> in_surplus_since_;  // by group
};

}  // namespace ebb::discovery
