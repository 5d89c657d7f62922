#pragma once

#include "ebb/plan/plan.hpp"

namespace ebb::plan {

// Lets starts through as fast as `per_minute` and the providers allow.
class StartRate {
 public:
  StartRate(const Situation& situation, Plan& plan);

  // Has the next plan made when one more may start, or returns true if one may now.
  bool await(std::size_t shape);
  void take(std::size_t shape);
  // Takes one if it may, and otherwise says that starts wait.
  bool admits(std::size_t shape);

 private:
  [[nodiscard]] bool is_spent(std::size_t shape) const;

  const Situation* situation_;
  Plan* plan_;
  std::vector<int> by_shape_;
  int total_ = 0;
  Instant next_free_ = never;
};

}  // namespace ebb::plan
