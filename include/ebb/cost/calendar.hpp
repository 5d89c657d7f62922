#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <cctz/time_zone.h>

#include "ebb/model/money.hpp"
#include "ebb/model/time.hpp"

namespace ebb::cost {

inline Millis to_millis(WallTime time) {
  return std::chrono::round<std::chrono::milliseconds>(time.time_since_epoch()).count();
}

// Which comes first in a date such as 01/02/2027.
enum class DateOrder : std::uint8_t { unknown, day_first, month_first };

// Days and months in one time zone.
class Calendar {
 public:
  // Throws Failure.
  explicit Calendar(const std::string& zone);

  [[nodiscard]] Millis start_of_day(Millis time, int days_later = 0) const;
  [[nodiscard]] Millis start_of_month(Millis time) const;
  [[nodiscard]] std::string day_of(Millis time) const;

  // A date, perhaps with a time and an offset, as people and spreadsheets write it; or seconds since 1970.
  // Throws Failure if it cannot be read, or can be read in two ways.
  [[nodiscard]] Millis parse(std::string_view text, DateOrder order = DateOrder::unknown) const;
  // What this one date proves.
  static DateOrder order_of(std::string_view text);

 private:
  cctz::time_zone zone_;
};

}  // namespace ebb::cost
