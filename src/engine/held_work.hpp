#pragma once

#include <map>
#include <string>

#include "engine/fleet.hpp"
#include "engine/pass.hpp"

namespace ebb::engine {

// Tells submitters why ebb holds their work back: on the job itself, or in a warning to a cluster's owner. A
// job whose budget is spent is also held in its scheduler, so that it takes no node from others.
class HeldWork {
 public:
  void remark_on_jobs(Fleet& fleet, Pass& pass);
  void warn_owner(const Fleet& fleet, Pass& pass);
  void find_starved(const Pass& pass);

  // Never if no work starves.
  [[nodiscard]] Instant starved_since() const { return starved_since_; }
  [[nodiscard]] const std::string& starved() const { return starved_; }

 private:
  Instant remarked_at_ = long_ago;
  std::map<std::string, Instant> warned_at_;  // by cause
  Instant starved_since_ = never;
  std::string starved_;
};

}  // namespace ebb::engine
