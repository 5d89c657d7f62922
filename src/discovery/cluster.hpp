#pragma once

#include <set>

#include "steward.hpp"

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

  Cluster(pool::Site site, const std::string& name, const Place& place, std::function<int()> room);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  // Opens the pool at the first call. One that no longer `matches` the entry only lets its workers go.
  void update(const std::shared_ptr<const policy::Pool>& entry, const Sighting& sighting, bool matches);
  // Adds the names of the pods, other than ebb's own workers, that must not be evicted now.
  void add_pods_in_use(const Space& space, const Sighting& sighting, const kube::Protection& protection,
                       std::set<std::string>& pods);

  [[nodiscard]] pool::Pool& pool() const { return *pool_; }
  [[nodiscard]] const Place& place() const { return place_; }

 private:
  pool::Site site_;
  std::string name_;
  Place place_;
  std::shared_ptr<Link> link_;
  std::shared_ptr<ClusterSteward> steward_;
  std::shared_ptr<pool::Pool> pool_;

  std::shared_ptr<const policy::Pool> entry_;
  std::string inputs_;
  std::vector<Complaint> complaints_;
  bool may_start_workers_ = false;
  Instant evacuated_at_ = long_ago;
};

}  // namespace ebb::discovery
