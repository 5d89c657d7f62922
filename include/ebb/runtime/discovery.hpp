#pragma once

#include "ebb/engine/effects.hpp"
#include "ebb/io/account.hpp"
#include "ebb/io/json.hpp"
#include "ebb/runtime/lease_store.hpp"
#include "ebb/runtime/user_request.hpp"

namespace ebb::runtime {

class Runtime;

// Looks for the clusters of one entry, and tells the engine of each with a Found event.
class Discovery : public LeaseStore {
 public:
  // One that has been removed lets go of all that it holds.
  virtual void set_policy(engine::PoolPolicy policy) = 0;
  virtual void close() = 0;
};

// One that local users tell of their clusters.
class UserDiscovery : public Discovery {
 public:
  [[nodiscard]] virtual bool admits(const io::Account& user) const = 0;
  // Returns what the cluster needs to know. Throws Failure if the request is refused.
  virtual io::Json take(const io::Account& user, const ClusterRequest& request) = 0;
};

// A `probe` section that finds schedulers instead of naming one.
struct DiscoveryRecipe : policy::ProbeSettings {
  [[nodiscard]] virtual std::shared_ptr<Discovery> open(Runtime& runtime,
                                                        engine::PoolPolicy policy) const = 0;
  [[nodiscard]] virtual Task<Findings> check(Context context, engine::PoolPolicy policy) const = 0;
  // As for a scaler.
  [[nodiscard]] virtual Task<> release(Context /*context*/) const { co_return; }
};

}  // namespace ebb::runtime
