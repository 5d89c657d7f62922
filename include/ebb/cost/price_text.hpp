#pragma once

#include "ebb/cost/calendar.hpp"
#include "ebb/cost/history.hpp"
#include "ebb/policy/policy.hpp"

namespace ebb::cost {

inline constexpr std::size_t max_price_bytes = std::size_t{32} << 20;

// CSV with the columns time and price, or AWS's spot prices as JSON or text. It is read whole or not at all:
// this throws Failure with the first fault, as "NAME:LINE: message".
PricePoints read_prices(std::string_view text, const std::string& name, const policy::PriceFeed& feed,
                        const Calendar& calendar);

}  // namespace ebb::cost
