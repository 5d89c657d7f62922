#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ebb/plan/plan.hpp"
#include "ebb/policy/policy.hpp"

namespace ebb::plan {

struct Spending {
  double per_hour = 0;
  double today = 0;
  double this_month = 0;
};

// One amount of a budget.
struct Cap {
  std::string label;  // "the pool's budget of 50 per hour"
  std::string_view period;
  double used;
  double amount;

  [[nodiscard]] bool is_rate() const { return period == "hour"; }
};

void add_caps(const policy::Budget& budget, std::string_view whose, const Spending& spent,
              std::vector<Cap>& caps);
// Leaves only the room that the tightest cap allows.
void impose(const std::vector<Cap>& caps, Finances& finances);

}  // namespace ebb::plan
