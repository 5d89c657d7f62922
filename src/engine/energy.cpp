#include "energy.hpp"

#include <cmath>

#include "ebb/cost/calendar.hpp"
#include "ebb/cost/energy.hpp"

namespace ebb::engine {

void EnergyMeter::update(const Fleet& fleet, bool has_left) {
  const PriceList& history = fleet.shared.prices;
  const std::string& pool = fleet.policy->name;
  std::map<std::string, double> draws;
  for (const auto& name : history.names_starting(pool, cost::draw_mark)) draws[name] = 0;
  double watts = 0;
  for (const auto& shape : fleet.policy->shapes) {
    if (shape.watts == 0 || has_left) continue;
    const auto is_left_on = [&](const Member* node) {
      return node->power == Power::on && fleet.shape_of_node(node) == shape.name;
    };
    const auto switched =
        static_cast<double>(std::ssize(shape.nodes) - std::ranges::count_if(fleet.others, is_left_on));
    const auto is_up = [&](const auto& entry) {
      return entry.second.rules == &shape && entry.second.start.has_had_turn &&
             !entry.second.template is<Gone>();
    };
    draws[cost::draw_of_one(shape.name)] = shape.watts;
    draws[cost::draw_of_all(shape.name)] = shape.watts * switched;
    watts += shape.watts * (switched - static_cast<double>(std::ranges::count_if(fleet.roster.all(), is_up)));
  }
  if (draws.empty()) return;
  for (const auto& [name, draw] : draws) {
    const Price price = std::llround(draw * cost::price_of_a_watt);
    const auto known = history.at(pool, name, fleet.shared.now.wall);
    // The earliest point would also hold before its time.
    if (known != price) fleet.note_prices({name, {{0, 0}, {cost::to_millis(fleet.shared.now.wall), price}}});
  }
  saved_ = {watts, read(fleet.out.now()).value_or(EnergySaved()).kilowatt_hours};
  updated_at_ = fleet.out.now();
}

std::optional<EnergySaved> EnergyMeter::read(Instant now) const {
  return saved_.transform([&](const EnergySaved& then) {
    return EnergySaved{then.watts, then.kilowatt_hours + then.watts * to_seconds(now - updated_at_) / 3.6e6};
  });
}

}  // namespace ebb::engine
