#pragma once

#include <map>
#include <string>
#include <vector>

#include "ebb/engine/report.hpp"
#include "ebb/policy/policy.hpp"

namespace ebb::daemon {

class Daemon;

// Follows what an admin should hear of without looking, and says when each thing begins and ends.
class Alerts {
 public:
  // Returns the news, one line for each.
  Names update(const Daemon& daemon, const std::vector<engine::Report>& reports, const policy::Notify& rules);

 private:
  struct Alert {
    Instant since;
    Instant seen_at;
    std::string ending{};  // empty if its end is no news
    bool was_told = false;
  };

  std::map<std::string, Alert> alerts_;
};

}  // namespace ebb::daemon
