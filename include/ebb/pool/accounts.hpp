#pragma once

#include <set>

#include "ebb/io/journal.hpp"
#include "ebb/plan/budget.hpp"
#include "ebb/plan/fleet.hpp"
#include "ebb/pool/context.hpp"
#include "ebb/store/store.hpp"

namespace ebb::pool {

// The daemon's prices and budgets. What has been spent is read from the ledger now and then, on another
// thread, and carried forward at the current rate in between.
class Accounts {
 public:
  Accounts(store::Store& store, std::filesystem::path database);

  // Takes on the policy's prices, and starts to follow its feeds.
  void set_policy(const policy::Policy& policy);
  // Called when a price or a budget has changed what the pools may do.
  void on_change(std::function<void()> changed) { changed_ = std::move(changed); }
  // To be called about once a second.
  void tick();

  // Notes what the pool's workers cost an hour.
  void note(const plan::Fleet& fleet);
  void forget(const std::string& pool);
  [[nodiscard]] plan::Finances finances(const policy::Pool& pool) const;
  [[nodiscard]] std::vector<Notice> notices(const policy::Pool& pool) const;
  [[nodiscard]] Names problems(const policy::Pool& pool) const;
  // Of one pool, of an entry with all that it has discovered, or of everything if the name is empty.
  [[nodiscard]] plan::Spending spending(const std::string& name) const;
  [[nodiscard]] std::vector<plan::Cap> own_limits(const policy::Pool& pool) const;
  [[nodiscard]] std::vector<plan::Cap> overall_limits() const { return limits_in(budget_, ""); }
  // Nothing if its shape has no price.
  [[nodiscard]] std::optional<double> cost_of(const std::string& pool, const WorkerChange& gone) const;

 private:
  struct Feed;

  static Task<> follow(Accounts* self, std::shared_ptr<Feed> feed);
  void merge(const store::Prices::key_type& key, const cost::PricePoints& points);
  [[nodiscard]] std::optional<Price> price(const std::string& pool, const std::string& shape) const;
  [[nodiscard]] std::vector<plan::Cap> limits(const policy::Pool& pool) const;
  [[nodiscard]] std::vector<plan::Cap> limits_in(const std::optional<policy::Budget>& budget,
                                                 const std::string& name) const;
  void carry_forward();
  Task<> recount();

  store::Store& store_;
  std::filesystem::path database_;
  store::Prices prices_;
  std::map<store::Prices::key_type, std::shared_ptr<Feed>> feeds_;
  std::optional<policy::Budget> budget_;
  bool has_budgets_ = false;
  std::string timezone_ = "UTC";
  std::function<void()> changed_ = [] {};

  std::map<std::string, plan::Spending> spending_;  // by pool
  Instant carried_to_ = io::now();
  Millis counted_day_ = 0;  // the start of the day that spending_ is for
  Instant recount_at_ = long_ago;
  bool recounting_ = false;
  io::Fault ledger_fault_{"", "store_failed"};
};

}  // namespace ebb::pool
