#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace ebb {

// Billionths of the currency, for an hour.
using Price = std::int64_t;
// A price times milliseconds. Sums of these are exact, and are rounded only to be shown.
using Money = __int128_t;
// Since 1970.
using Millis = std::int64_t;
// Each price holds until the next, and the earliest also before it.
using PricePoints = std::map<Millis, Price>;

inline constexpr Price price_of_one = 1'000'000'000;
inline constexpr Millis an_hour = 3'600'000;
inline constexpr Money money_of_one = Money{price_of_one} * an_hour;

inline double to_amount(Money money) {
  return static_cast<double>(money) / static_cast<double>(money_of_one);
}
inline double per_hour(Price price) { return static_cast<double>(price) / price_of_one; }

// "0.08" or "1e-3". Surplus decimals are rounded. Throws Failure.
Price parse_price(std::string_view text);
// Two decimals, or more for a small amount.
std::string format_amount(double amount);

}  // namespace ebb
