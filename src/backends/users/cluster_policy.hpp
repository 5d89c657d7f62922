#pragma once

#include "backends/users/notebook.hpp"
#include "ebb/runtime/user_request.hpp"

namespace ebb::users {

// The most workers that one cluster may have.
int most_workers(const policy::Pool& entry);
// Throws Failure, which names the limit.
void refuse_excess(const policy::Pool& entry, const runtime::ClusterRequest& request);
// The entry's policy, as the request completes it. What a reload has since put past a limit is cut back.
std::shared_ptr<const policy::Pool> cluster_policy(const policy::Pool& entry, const std::string& name,
                                                   const std::string& user,
                                                   const runtime::ClusterRequest& request,
                                                   const std::shared_ptr<Notebook>& notebook);

}  // namespace ebb::users
