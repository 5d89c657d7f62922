#pragma once

#include "cluster_policy.hpp"

namespace ebb::discovery {

// Speaks to a cluster's owner through Events, and deletes the cluster.
class ClusterRemover : public runtime::Remover {
 public:
  ClusterRemover(std::shared_ptr<kube::Client> client, std::string pool, std::string space)
      : client_(std::move(client)), pool_(std::move(pool)), space_(std::move(space)) {}

  void update(const ClusterObjects& objects);
  void complain(const Complaint& complaint);

  Task<> prepare_removal() override;
  Task<> remove(std::string cause) override;
  void warn_owner(const engine::effect::WarnOwner& warning) override {
    complain({warning.topic == engine::effect::WarnOwner::Topic::cleanup ? "CleanupPending" : "WorkWaits",
              warning.message});
  }

 private:
  struct Target {
    std::string path;
    std::string uid;
  };

  Task<std::optional<Target>> top_owner(Json reference);
  Task<std::string> path_of(Json reference);

  std::shared_ptr<kube::Client> client_;
  std::string pool_;
  std::string space_;
  Json subject_;             // the object that the cluster's owner looks at
  std::vector<Json> roots_;  // the objects whose top owners make up the cluster
  std::vector<Target> targets_;
};

}  // namespace ebb::discovery
