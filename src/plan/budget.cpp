#include "ebb/plan/budget.hpp"

#include <fmt/core.h>

namespace ebb::plan {

void add_caps(const policy::Budget& budget, std::string_view whose, const Spending& spent,
              std::vector<Cap>& caps) {
  const auto add = [&](std::optional<double> amount, double used, std::string_view period) {
    if (amount)
      caps.push_back({fmt::format("{} budget of {} per {}", whose, *amount, period), period, used, *amount});
  };
  add(budget.per_hour, spent.per_hour, "hour");
  add(budget.per_day, spent.today, "day");
  add(budget.per_month, spent.this_month, "month");
}

void impose(const std::vector<Cap>& caps, Finances& finances) {
  constexpr double endless = std::numeric_limits<double>::infinity();
  for (const auto& cap : caps) {
    const double left = cap.amount - cap.used;
    const double all_or_nothing = left > 0 ? endless : -endless;
    const double room = cap.is_rate() ? left : all_or_nothing;
    if (room >= finances.room) continue;
    finances.room = room;
    finances.budget = cap.label;
  }
}

}  // namespace ebb::plan
