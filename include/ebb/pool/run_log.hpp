#pragma once

#include <map>

#include "ebb/plan/fleet.hpp"
#include "ebb/store/store.hpp"

namespace ebb::pool {

// Writes the jobs that a scheduler reports into the ledger, each time that one begins or ends.
class RunLog {
 public:
  RunLog(store::Store& store, std::string pool);

  void update(const plan::Fleet& fleet, Millis now);

 private:
  using Key = std::tuple<std::string, std::string, Millis>;  // worker, job, began

  store::Store& store_;
  std::string pool_;
  std::map<Key, Run> written_;
  Millis updated_at_;
};

}  // namespace ebb::pool
