#pragma once

#include "link.hpp"

namespace ebb::discovery {

// A remark for a cluster's owner.
struct Complaint {
  std::string reason;  // of the Kubernetes Event
  std::string message;
};

struct ClusterPolicy {
  std::shared_ptr<const policy::Pool> pool;
  std::vector<Complaint> complaints;
  bool may_start_workers = true;
};

// Text that changes whenever cluster_policy() would give another result for the same entry.
std::string policy_inputs(const ClusterObjects& objects, const Link& link);
// The entry's policy, as the cluster's own spec and annotations complete it.
ClusterPolicy cluster_policy(const policy::Pool& entry, const std::string& name, const std::string& space,
                             const ClusterObjects& objects, const std::shared_ptr<Link>& link,
                             std::shared_ptr<runtime::Remover> remover);
Json reference_to(const Json& object, const char* api_version, const char* kind);

}  // namespace ebb::discovery
