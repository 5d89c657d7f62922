#include "ebb/cost/calendar.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ebb/model/failure.hpp"
#include "ebb/model/text.hpp"

namespace ebb::cost {
namespace {

using Time = cctz::time_point<std::chrono::milliseconds>;
constexpr std::string_view digits = "0123456789";

Time time_of(Millis time) { return Time(std::chrono::milliseconds(time)); }
Millis millis_of(Time time) { return time.time_since_epoch().count(); }

// A text cut into its date and what follows it.
struct Written {
  std::vector<std::int64_t> numbers;  // of the date, in their order
  bool year_first = false;
  bool dotted = false;
  int named_month = 0;
  std::string clock;

  explicit Written(std::string_view original) {
    constexpr std::array<std::string_view, 12> months{"jan", "feb", "mar", "apr", "may", "jun",
                                                      "jul", "aug", "sep", "oct", "nov", "dec"};
    const std::string text = lower(trim(original));
    std::string_view rest = text;
    while (!rest.empty() && numbers.size() + (named_month > 0 ? 1 : 0) < 3) {
      const bool is_number = contains(digits, rest.substr(0, 1));
      const auto token =
          rest.substr(0, std::max<std::size_t>(
                             1, rest.find_first_not_of(is_number ? digits : "abcdefghijklmnopqrstuvwxyz")));
      rest.remove_prefix(token.size());
      const auto* month = std::ranges::find(months, token.substr(0, 3));
      if (month != months.end()) named_month = static_cast<int>(month - months.begin()) + 1;
      dotted = dotted || token == ".";
      if (!is_number) continue;
      if (numbers.empty()) year_first = token.size() == 4;
      numbers.push_back(std::min<std::int64_t>(to_integer(token).value_or(0), 99'999));
    }
    clock = upper(trim(rest.substr(rest.starts_with('t') || rest.starts_with(',') ? 1 : 0)));
  }

  [[nodiscard]] std::optional<std::string> iso_date(DateOrder order) const {
    if (numbers.size() + (named_month > 0 ? 1 : 0) != 3) return std::nullopt;
    std::int64_t year = year_first ? numbers.front() : numbers.back();
    std::int64_t month = named_month;
    std::int64_t day = numbers[year_first ? 1 : 0];
    if (named_month == 0) {
      const bool day_first = !year_first && order == DateOrder::day_first;
      month = day_first ? numbers[1] : day;
      day = day_first ? numbers[0] : numbers[year_first ? 2 : 1];
    }
    if (year < 100) year += 2000;
    return fmt::format("{:04}-{:02}-{:02}", year, month, day);
  }
};

}  // namespace

Calendar::Calendar(const std::string& zone) {
  if (!cctz::load_time_zone(zone, &zone_)) throw Failure("cannot load the time zone {}", zone);
}

Millis Calendar::start_of_day(Millis time, int days_later) const {
  return millis_of(cctz::convert(
      cctz::civil_second(cctz::civil_day(cctz::convert(time_of(time), zone_)) + days_later), zone_));
}

Millis Calendar::start_of_month(Millis time) const {
  return millis_of(
      cctz::convert(cctz::civil_second(cctz::civil_month(cctz::convert(time_of(time), zone_))), zone_));
}

std::string Calendar::day_of(Millis time) const { return cctz::format("%Y-%m-%d", time_of(time), zone_); }

DateOrder Calendar::order_of(std::string_view text) {
  const Written written(text);
  if (written.year_first || written.numbers.size() != 3) return DateOrder::unknown;
  if (written.numbers[1] > 12) return DateOrder::month_first;
  return written.numbers[0] > 12 || written.dotted ? DateOrder::day_first : DateOrder::unknown;
}

Millis Calendar::parse(std::string_view text, DateOrder order) const {
  if (const auto number = to_number(trim(text)); number && *number >= 1e8 && *number < 1e13) {
    return std::llround(*number < 1e11 ? *number * 1000 : *number);
  }
  // A spreadsheet's date that has lost its format: days since the end of 1899.
  if (const auto days = to_number(trim(text)); days && *days > 36'000 && *days < 73'000) {
    return millis_of(cctz::convert(cctz::civil_second(1899, 12, 30) + std::llround(*days * 86400), zone_));
  }
  const Written written(text);
  if (const DateOrder proven = order_of(text); proven != DateOrder::unknown) order = proven;
  const auto date = written.iso_date(order);
  if (const auto other = written.iso_date(DateOrder::day_first);
      order == DateOrder::unknown && other != date) {
    throw Failure("'{}' could be {} or {}; write one of those", excerpt(text, 40), date.value_or(""),
                  other.value_or(""));
  }
  for (const std::string clock : {" %H:%M:%E*S", " %H:%M", " %I:%M:%E*S %p", " %I:%M %p", " "}) {
    for (const std::string offset : {"", " %Ez", " UTC", " GMT"}) {
      Time time;
      const auto read = [&](const cctz::time_zone& zone) {
        return date && cctz::parse(fmt::format("%E4Y-%m-%d{}{}", clock, offset), *date + " " + written.clock,
                                   zone, &time);
      };
      if (!read(cctz::utc_time_zone())) continue;
      if (!offset.empty()) return millis_of(time);
      const auto local = zone_.lookup(cctz::convert(time, cctz::utc_time_zone()));
      if (local.kind == cctz::time_zone::civil_lookup::REPEATED) {
        const auto spelt = [&](auto reading) { return cctz::format("%Y-%m-%dT%H:%M:%S%Ez", reading, zone_); };
        throw Failure("'{}' could be {} or {}; write one of those", excerpt(text, 40), spelt(local.pre),
                      spelt(local.post));
      }
      read(zone_);
      return millis_of(time);
    }
  }
  throw Failure("'{}' is not a time such as 2027-01-31 or 2027-01-31T14:00Z", excerpt(text, 40));
}

}  // namespace ebb::cost
