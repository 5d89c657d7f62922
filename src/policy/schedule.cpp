#include "ebb/policy/schedule.hpp"

#include <algorithm>
#include <array>

#include <cctz/time_zone.h>

#include "ebb/policy/reader.hpp"

namespace ebb::policy {
namespace {

constexpr std::size_t max_windows = 100;
constexpr std::array<std::string_view, 7> day_names{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};

std::size_t parse_day(std::string_view text) {
  const std::string typed = lower(trim(text));
  const auto* day = std::ranges::find_if(
      day_names, [&](std::string_view name) { return typed.size() >= 2 && name.starts_with(typed); });
  if (day == day_names.end())
    throw Failure("'{}' is not a day such as mon, or days such as mon-fri", excerpt(text));
  return static_cast<std::size_t>(day - day_names.begin());
}

std::bitset<7> parse_days(std::string_view text) {
  std::bitset<7> days;
  for (const auto range : split(text, ',')) {
    const auto dash = range.find('-');
    std::size_t day = parse_day(range.substr(0, dash));
    const std::size_t last = dash == std::string_view::npos ? day : parse_day(range.substr(dash + 1));
    for (days.set(day); day != last; days.set(day)) day = (day + 1) % days.size();
  }
  return days;
}

std::chrono::minutes parse_time_of_day(const std::string& text) {
  if (trim(text) == "24:00") return 24h;
  for (const char* format : {"%H:%M", "%H:%M:00", "%I:%M %p", "%I %p"}) {
    cctz::time_point<std::chrono::minutes> time;
    if (cctz::parse(format, upper(text), cctz::utc_time_zone(), &time)) return time.time_since_epoch();
  }
  throw Failure("'{}' is not a time of day such as \"08:00\"", excerpt(text));
}

Window read_window(const Field& field, const Pool& pool) {
  auto section = field.section();
  Window window;
  try {
    window.days = section["days"] ? parse_days(join(section["days"].texts(), ",")) : window.days.set();
  } catch (const Failure& failure) {
    section["days"].error(failure.what());
  }
  window.from = section["from"].parse(parse_time_of_day).value_or(0min);
  window.to = section["to"].parse(parse_time_of_day).value_or(24h);
  if (window.from == 24h) section["from"].error("a day begins at \"00:00\"");
  window.timezone = section["timezone"].parse(parse_timezone).value_or("");
  window.min = section["min"].integer();
  window.max = section["max"].integer();
  window.spare = section["spare"].integer();
  if (!section["min"] && !section["max"] && !section["spare"]) field.error("give `min`, `max` or `spare`");
  const int max = window.max.value_or(pool.max);
  for (const auto& [key, value] : {std::pair("min", window.min), std::pair("spare", window.spare)}) {
    if (value > max) section[key].error(fmt::format("{} is above max, {}", value.value_or(0), max));
  }
  return window;
}

// Whether the window is open. Brings `until` forward to when that changes.
bool is_open(const Window& window, WallTime time, WallTime& until) {
  cctz::time_zone zone;
  cctz::load_time_zone(window.timezone.empty() ? "UTC" : window.timezone, &zone);
  // A time that summer time skips is the moment of the change, and a repeated one is its first.
  const auto moment = [&](cctz::civil_day day, std::chrono::minutes clock) -> WallTime {
    return cctz::convert(cctz::civil_minute(day) + clock.count(), zone);
  };
  for (auto day = cctz::civil_day(cctz::convert(time, zone)) - 1;; ++day) {
    if (!window.days[static_cast<std::size_t>(cctz::get_weekday(day))]) continue;
    const WallTime closes = moment(day + (window.to <= window.from ? 1 : 0), window.to);
    if (closes <= time) continue;
    const WallTime opens = moment(day, window.from);
    until = std::min(until, opens <= time ? closes : opens);
    return opens <= time;
  }
}

}  // namespace

Limits limits_at(const Pool& pool, WallTime time) {
  Limits limits{pool.min, pool.max, pool.spare};
  for (const auto& window : pool.schedule) {
    if (!is_open(window, time, limits.until)) continue;
    limits.min = window.min.value_or(limits.min);
    limits.max = window.max.value_or(limits.max);
    limits.spare = window.spare.value_or(limits.spare);
  }
  limits.min = std::min(limits.min, limits.max);
  limits.spare = std::min(limits.spare, limits.max);
  return limits;
}

int highest_max(const Pool& pool) {
  int highest = pool.max;
  for (const auto& window : pool.schedule) highest = std::max(highest, window.max.value_or(0));
  return highest;
}

std::vector<Window> read_schedule(const Field& field, const Pool& pool) {
  std::vector<Window> schedule;
  for (const auto& item : field.items()) schedule.push_back(read_window(item, pool));
  if (schedule.size() > max_windows) field.error(fmt::format("has more than {} entries", max_windows));
  return schedule;
}

std::string parse_timezone(const std::string& name) {
  const std::filesystem::path file = std::filesystem::path("/usr/share/zoneinfo") / name;
  cctz::time_zone zone;
  if (name == "UTC" || (!contains(name, ".") && !name.starts_with('/') && is_regular_file(file) &&
                        cctz::load_time_zone(name, &zone)))
    return name;
  throw Failure("'{}' is not a time zone such as UTC or Europe/Berlin", excerpt(name));
}

}  // namespace ebb::policy
