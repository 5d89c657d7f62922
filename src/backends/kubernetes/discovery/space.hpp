#pragma once

#include <unordered_map>

#include "backends/kubernetes/client/protection.hpp"
#include "recipe.hpp"

namespace ebb::discovery {

// The watches over one namespace, or over all.
struct Scope {
  Scope(const std::shared_ptr<kube::Client>& client, const std::string& name,
        const std::function<void()>& changed);

  // Throws Failure unless all are current.
  void require_current() const;
  // Also begins the watches that the clusters found so far call for.
  [[nodiscard]] Task<> settled();

  std::shared_ptr<kube::Watch> services;
  std::shared_ptr<kube::Watch> pods;
  std::shared_ptr<kube::Watch> clusters;
  std::shared_ptr<kube::Watch> autoscalers;
  // Null until a cluster needs them. Without the right to them, only such a cluster is the worse.
  std::shared_ptr<kube::Watch> groups;
  std::shared_ptr<kube::Watch> gateways;

 private:
  std::shared_ptr<kube::Watch> follow(const kube::Resource& resource);

  std::shared_ptr<kube::Client> client_;
  std::string name_;
  std::function<void()> changed_;
  std::vector<std::shared_ptr<kube::Watch::Listener>> listeners_;
};

inline constexpr const char* gateway_label = "gateway.dask.org/cluster";

// The objects that make up one cluster. They are valid until the coroutine that found them next waits.
struct ClusterObjects {
  const Json* service = nullptr;
  std::vector<const Json*> schedulers;  // the pods behind the Service, those that are ready first
  const Json* dask_cluster = nullptr;
  const Json* autoscaler = nullptr;
  std::vector<const Json*> groups{};  // of workers
  const Json* gateway_cluster = nullptr;
  bool is_ownerless = false;  // its DaskCluster has been deleted, and the rest is about to be
};

// One namespace's pods, indexed for one round of discovery.
class Space {
 public:
  Space(const Scope& scope, std::string name);

  [[nodiscard]] ClusterObjects objects_of(const Json& service) const;
  [[nodiscard]] std::vector<const Json*> pods_labelled(const std::string& key,
                                                       const std::string& value) const;
  // Null also for a pod on its node's network, whose address does not identify it.
  [[nodiscard]] const Json* pod_at(const std::string& address) const;

 private:
  const Scope& scope_;
  std::string name_;
  std::unordered_map<std::string, std::vector<const Json*>> by_label_;
  std::unordered_map<std::string, const Json*> by_address_;
  std::unordered_map<std::string, const Json*> autoscalers_;          // by cluster
  std::unordered_map<std::string, std::vector<const Json*>> groups_;  // by cluster
};

bool is_ready(const Json& pod);
// Of a scheduler's pod, whatever its sidecars do.
bool scheduler_runs(const Json& pod);
bool scheduler_is_ready(const Json& pod);

}  // namespace ebb::discovery
