#pragma once

#include "backends/kubernetes/client/client.hpp"
#include "ebb/runtime/discovery.hpp"

namespace ebb::discovery {

using io::Json;
using io::Task;

inline const kube::Resource dask_clusters{"kubernetes.dask.org/v1", "daskclusters"};
inline const kube::Resource dask_autoscalers{"kubernetes.dask.org/v1", "daskautoscalers"};
inline const kube::Resource worker_groups{"kubernetes.dask.org/v1", "daskworkergroups"};
inline const kube::Resource gateway_clusters{"gateway.dask.org/v1alpha1", "daskclusters"};
inline const kube::Resource deployments{"apps/v1", "deployments"};
inline const kube::Resource secrets{"v1", "secrets"};
inline const kube::Resource leases{"coordination.k8s.io/v1", "leases"};

struct Recipe : runtime::DiscoveryRecipe {
  kube::Access access;
  Names namespaces;
  std::optional<kube::Selector> namespace_selector;
  std::vector<kube::Selector> selectors;  // of which any may match
  Duration timeout = 10s;

  [[nodiscard]] std::string lease_space() const {
    return namespaces.empty() ? "default" : *std::ranges::min_element(namespaces);
  }
  // The namespace whose objects to watch for those of `space`, or empty for all.
  [[nodiscard]] std::string scope_of(const std::string& space) const {
    return namespace_selector ? "" : space;
  }
  [[nodiscard]] std::shared_ptr<runtime::Discovery> open(runtime::Runtime& runtime,
                                                         engine::PoolPolicy policy) const override;
  [[nodiscard]] Task<runtime::Findings> check(runtime::Context context,
                                              std::shared_ptr<const policy::Pool> policy) const override;
  [[nodiscard]] Task<> release(runtime::Context context) const override;
};

inline const Recipe& recipe_of(const policy::Pool& entry) {
  return dynamic_cast<const Recipe&>(*entry.probe);
}

}  // namespace ebb::discovery
