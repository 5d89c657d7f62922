#pragma once

#include "ebb/plan/pass.hpp"

namespace ebb::plan {

// Lets starts through as fast as `per_minute` and the providers allow.
class StartRate {
 public:
  explicit StartRate(Pass& pass);

  // Whether one more may start now. If not, the next plan is made when one may.
  [[nodiscard]] bool allows(std::size_t shape) const;
  void take(std::size_t shape);
  // Takes one if it may, and otherwise says that starts wait.
  bool admits(std::size_t shape);

 private:
  [[nodiscard]] bool is_spent(std::size_t shape) const;

  Pass* pass_;
  std::vector<int> by_shape_;
  int total_ = 0;
  Instant next_free_ = never;
  bool noticed_ = false;
};

}  // namespace ebb::plan
