#include "ebb/pool/entry.hpp"

namespace ebb::pool {
namespace {

class SinglePool : public Entry {
 public:
  SinglePool(const Site& site, const std::shared_ptr<const policy::Pool>& policy)
      : pool_(std::make_shared<Pool>(site, policy, make_command_steward(site.owner))) {
    pool_->open();
  }

  void set_policy(const std::shared_ptr<const policy::Pool>& policy) override { pool_->set_policy(policy); }
  void set_retiring(bool retiring) override { pool_->set_retiring(retiring); }
  void set_hold(plan::Hold hold) override { pool_->set_hold(hold); }
  void close() override { pool_->close(); }
  [[nodiscard]] const policy::Pool& policy() const override { return pool_->fleet().policy(); }
  [[nodiscard]] bool holds_nothing() const override { return pool_->holds_nothing(); }
  [[nodiscard]] std::vector<Pool*> pools() const override { return {pool_.get()}; }

 private:
  std::shared_ptr<Pool> pool_;
};

}  // namespace

std::shared_ptr<Entry> open_entry(const Site& site, const std::shared_ptr<const policy::Pool>& policy) {
  if (policy->discovers) return dynamic_cast<const DiscoveryRecipe&>(*policy->probe).open(site, policy);
  return std::make_shared<SinglePool>(site, policy);
}

}  // namespace ebb::pool
