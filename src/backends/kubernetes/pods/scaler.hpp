#pragma once

#include "backends/kubernetes/client/config.hpp"
#include "ebb/runtime/scaler.hpp"
#include "pod_template.hpp"

namespace ebb::kube {

// Workers that are pods. Discovery fills in, for each cluster, what its policy leaves open.
struct KubernetesRecipe : runtime::ScalerRecipe {
  Access access;
  std::string space;  // empty for the context's own namespace
  std::optional<PodTemplate> pod_template;
  std::string container;

  // For a discovered cluster.
  std::map<std::string, PodTemplate> templates;  // by shape
  std::optional<std::string> watch_scope;  // the namespace whose pods are watched already, or empty for all
  io::Json owner_reference;                // the pods are deleted with this object

  [[nodiscard]] std::string version(const policy::Shape& shape) const override;
  [[nodiscard]] io::Task<> release(runtime::Context context) const override;
  [[nodiscard]] std::shared_ptr<runtime::Scaler> make(const runtime::Context& context) const override;
};

std::shared_ptr<policy::ScalerSettings> read_scaler(policy::Section& section, const policy::Pool& pool,
                                                    const std::vector<policy::Shape>& shapes);

}  // namespace ebb::kube
