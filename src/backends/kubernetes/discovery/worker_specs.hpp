#pragma once

#include "backends/kubernetes/discovery/space.hpp"

// The pods that the Dask operator and Dask Gateway would make for a cluster. They lack the labels by which
// those count their own workers, so that neither undoes what ebb does.
namespace ebb::discovery {

struct WorkerSpec {
  std::string group;  // empty for the cluster's default workers, which come first
  Json pod;           // null if the cluster has no spec of its own
};

std::vector<WorkerSpec> worker_specs(const ClusterObjects& objects, const std::string& scheduler_address);
// How many more workers Gateway's own limit allows than it has been asked for.
int room_in_gateway(const Json& gateway_cluster);

}  // namespace ebb::discovery
