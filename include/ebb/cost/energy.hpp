#pragma once

#include "ebb/model/money.hpp"

// Power is kept as prices are, under names that no shape has. A kilowatt is a price of 1, so that its cost is
// energy.
namespace ebb::cost {

inline constexpr double price_of_a_watt = price_of_one / 1000.0;
inline constexpr std::string_view draw_mark = "#";

inline std::string draw_of_one(const std::string& shape) { return "#one " + shape; }
inline std::string draw_of_all(const std::string& shape) { return "#all " + shape; }

}  // namespace ebb::cost
