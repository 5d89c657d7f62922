#pragma once

#include "watch.hpp"

namespace ebb::kube {

// Shields one daemon's pods in one namespace from eviction: by a disruption budget that selects them through
// labels, and by the annotations that Cluster Autoscaler and Karpenter honour.
class Protection {
 public:
  // `scope` is the namespace to watch, or empty for all.
  Protection(std::shared_ptr<Client> client, const std::string& scope, std::string space, std::string owner);

  // Creates the budgets that are missing.
  Task<> keep_budget();
  [[nodiscard]] bool has_budget() const;
  // From every pod in the scope, for a daemon that has stopped for good.
  static Task<> lift_all(std::shared_ptr<Client> client, std::string scope, std::string owner);
  // The merge patch that leaves the pod protected or not; null if it is so already. A pod that is under
  // someone else's budget gets only the annotations, as a pod under two budgets can never be evicted.
  [[nodiscard]] Json changes(const Json& pod, bool wanted) const;
  Task<> apply(Json pod, bool wanted);
  [[nodiscard]] bool has_touched(const Json& pod) const;
  // Whether the pod's node is being emptied. It never is for an account that may not read nodes.
  [[nodiscard]] bool is_cordoned(const Json& pod) const;

  [[nodiscard]] Watch& budget_watch() const { return *budgets_; }
  [[nodiscard]] Watch& node_watch() const { return *nodes_; }
  static std::vector<Right> rights(const std::string& scope);

 private:
  [[nodiscard]] std::string budget_name(std::string_view kind) const;
  [[nodiscard]] bool is_under_another_budget(const Json& pod) const;

  std::shared_ptr<Client> client_;
  std::string space_;
  std::string owner_;
  std::shared_ptr<Watch> budgets_;
  std::shared_ptr<Watch> nodes_;
  Instant budget_made_at_ = long_ago;
};

}  // namespace ebb::kube
