#pragma once

#include "ledger_count.hpp"

namespace ebb::runtime {

// Reads the policy's price files and commands now and then, and tells the engine. Neither their size nor a
// hung mount holds up the loop.
class PriceFeeds {
 public:
  PriceFeeds(Runtime& runtime, LedgerCount& ledger_count) : runtime_(runtime), ledger_count_(ledger_count) {}

  void set_policy(const policy::Policy& policy);
  [[nodiscard]] Names problems(const std::string& entry) const;

 private:
  struct Feed;
  using Key = std::pair<std::string, std::string>;  // entry and shape

  [[nodiscard]] bool is_current(const std::shared_ptr<Feed>& feed) const;
  Task<> follow(std::shared_ptr<Feed> feed);
  Task<> read(std::shared_ptr<Feed> feed);
  Task<> give_up_waiting(std::shared_ptr<Feed> feed);
  void report(Feed& feed, std::string_view problem);

  Runtime& runtime_;
  LedgerCount& ledger_count_;
  std::map<Key, std::shared_ptr<Feed>> feeds_;
};

}  // namespace ebb::runtime
