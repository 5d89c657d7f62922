#pragma once

#include "ebb/plan/fleet.hpp"
#include "ebb/store/store.hpp"

namespace ebb::pool {

// Keeps in the store what a pool learns of its shapes: their forecasts, and the size of their nodes.
class ShapeNotes {
 public:
  ShapeNotes(store::Store& store, std::string pool) : store_(store), pool_(std::move(pool)) {}

  // Gives the fleet the forecasts that it lacks.
  void recall(plan::Fleet& fleet, Moment now);
  // Saves now and then.
  void update(const plan::Fleet& fleet, Moment now);
  void save(const plan::Fleet& fleet, Moment now);

 private:
  store::Store& store_;
  std::string pool_;
  std::map<std::string, Resources> sizes_;
  Instant saved_at_ = long_ago;
};

}  // namespace ebb::pool
