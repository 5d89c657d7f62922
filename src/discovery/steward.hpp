#pragma once

#include "cluster_policy.hpp"

namespace ebb::discovery {

// Speaks to a cluster's owner through Events, and deletes the cluster.
class ClusterSteward : public pool::Steward {
 public:
  ClusterSteward(std::shared_ptr<kube::Client> client, std::string pool, std::string space,
                 std::function<int()> room)
      : client_(std::move(client)),
        pool_(std::move(pool)),
        space_(std::move(space)),
        room_(std::move(room)) {}

  void update(const Sighting& sighting);
  void complain(const Complaint& complaint);

  Task<> prepare_removal() override;
  Task<> remove(std::shared_ptr<const policy::Pool> pool, std::string cause) override;
  void warn_of_removal(const std::string& message) override { complain({"CleanupPending", message}); }
  [[nodiscard]] int room() const override { return room_(); }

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
  std::function<int()> room_;
  Json subject_;             // the object that the cluster's owner looks at
  std::vector<Json> roots_;  // the objects whose top owners make up the cluster
  std::vector<Target> targets_;
};

}  // namespace ebb::discovery
