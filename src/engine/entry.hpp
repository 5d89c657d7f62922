#pragma once

#include "pool.hpp"

namespace ebb::engine {

// One entry of the policy's `pools`: a pool of the same name, or as many as it discovers. It has their lease.
class Entry {
 public:
  Entry(Shared& shared, PoolPolicy policy, const Memory& memory);
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  // Null once it has left the policy.
  void set_policy(PoolPolicy policy);
  // For the entry or one of its pools.
  void handle(Event& event);
  // Has each pool make a plan, by a Tick of its own.
  void plan_all();
  void close();

  [[nodiscard]] const policy::Pool& policy() const { return *policy_; }
  [[nodiscard]] const Pool* find(std::string_view pool) const;
  [[nodiscard]] Names pool_names() const;
  [[nodiscard]] std::size_t size() const { return pools_.size(); }
  [[nodiscard]] bool acts(Instant now) const {
    return hold_ != plan::Hold::paused && lease_.standing(now) == Standing::acting;
  }
  // Whether it has left the policy, and holds nothing any more.
  [[nodiscard]] bool has_retired() const;
  [[nodiscard]] Report report(std::string_view name, Detail detail, Moment now) const;

 private:
  Pool& open(PoolPolicy policy, const Memory& memory);
  void advance(const std::string& name);
  void follow_lease();
  void wake(const std::string& name, Instant at);

  Shared& shared_;
  Outbox out_;
  PoolPolicy policy_;
  plan::Hold hold_;
  bool is_removed_ = false;
  Lease lease_;
  Standing standing_ = Standing::undecided;
  bool has_stood_by_ = false;
  bool has_live_rival_ = false;
  Fault lease_fault_{"lease_failed"};
  event::Surveyed survey_{};
  std::map<std::string, Pool, std::less<>> pools_;
  std::map<std::string, Instant, std::less<>> wakes_;  // that have been asked for
};

}  // namespace ebb::engine
