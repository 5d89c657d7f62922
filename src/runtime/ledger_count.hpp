#pragma once

#include "ebb/io/journal.hpp"
#include "ebb/runtime/runtime.hpp"

namespace ebb::runtime {

// Adds up today's and this month's costs now and then, on another thread. The engine carries them forward.
class LedgerCount {
 public:
  LedgerCount(Runtime& runtime, std::filesystem::path database)
      : runtime_(runtime), database_(std::move(database)) {}

  void set_policy(const policy::Policy& policy);
  void count_soon();
  void tick();

 private:
  Task<> count();

  Runtime& runtime_;
  std::filesystem::path database_;
  std::string timezone_ = "UTC";
  bool counts_payers_ = false;
  Millis counted_day_ = 0;
  Instant due_at_ = long_ago;
  bool is_counting_ = false;
  io::LoggedFault fault_{"", "store_failed"};
};

}  // namespace ebb::runtime
