#pragma once

#include "ebb/pool/pool.hpp"

namespace ebb::pool {

// One entry of the policy's `pools`, running: a single pool, or as many as it discovers.
class Entry {
 public:
  virtual ~Entry() = default;

  virtual void set_policy(const std::shared_ptr<const policy::Pool>& policy) = 0;
  // An entry that has left the policy lets go of all that it holds, as work allows.
  virtual void set_retiring(bool retiring) = 0;
  virtual void set_hold(plan::Hold hold) = 0;
  virtual void close() = 0;

  [[nodiscard]] virtual const policy::Pool& policy() const = 0;
  [[nodiscard]] virtual bool holds_nothing() const = 0;
  [[nodiscard]] virtual std::vector<Pool*> pools() const = 0;
  // Of the entry itself, if that is not a pool.
  [[nodiscard]] virtual std::optional<Report> report() const { return std::nullopt; }
};

// A `probe` section that finds schedulers instead of naming one.
struct DiscoveryRecipe : policy::ProbeSettings {
  [[nodiscard]] virtual std::shared_ptr<Entry> open(const Site& site,
                                                    std::shared_ptr<const policy::Pool> policy) const = 0;
  [[nodiscard]] virtual Task<Findings> check(Context context,
                                             std::shared_ptr<const policy::Pool> policy) const = 0;
};

std::shared_ptr<Entry> open_entry(const Site& site, const std::shared_ptr<const policy::Pool>& policy);

}  // namespace ebb::pool
