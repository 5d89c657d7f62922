#pragma once

#include <deque>

#include "ebb/io/async.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/policy/policy.hpp"

namespace ebb::daemon {

// Sends news to a webhook or a command, one message at a time. What comes meanwhile goes into the next one.
class Notifier {
 public:
  // To be called about once a second.
  void send(const policy::Notify& rules, const std::string& owner, Names news);

 private:
  io::Task<> deliver(policy::Notify rules, std::string owner);

  std::deque<std::string> unsent_;
  std::int64_t dropped_ = 0;
  Instant next_at_ = long_ago;  // never while one is under way
  io::LoggedFault fault_{"", "notify_failed"};
};

}  // namespace ebb::daemon
