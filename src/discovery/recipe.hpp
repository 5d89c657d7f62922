#pragma once

#include "ebb/kube/client.hpp"
#include "ebb/pool/entry.hpp"

namespace ebb::discovery {

using io::Json;
using io::Task;

inline const kube::Resource dask_clusters{"kubernetes.dask.org/v1", "daskclusters"};
inline const kube::Resource dask_autoscalers{"kubernetes.dask.org/v1", "daskautoscalers"};

struct Recipe : pool::DiscoveryRecipe {
  kube::Access access;
  Names namespaces;
  std::optional<kube::Selector> namespace_selector;
  kube::Selector selector;
  Duration timeout = 10s;

  // The namespace whose objects to watch for those of `space`, or empty for all.
  [[nodiscard]] std::string scope_of(const std::string& space) const {
    return namespace_selector ? "" : space;
  }
  [[nodiscard]] std::shared_ptr<pool::Entry> open(const pool::Site& site,
                                                  std::shared_ptr<const policy::Pool> policy) const override;
  [[nodiscard]] Task<pool::Findings> check(pool::Context context,
                                           std::shared_ptr<const policy::Pool> policy) const override;
};

inline const Recipe& recipe_of(const policy::Pool& entry) {
  return dynamic_cast<const Recipe&>(*entry.probe);
}

}  // namespace ebb::discovery
