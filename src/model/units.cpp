#include "ebb/model/units.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ebb/model/failure.hpp"
#include "ebb/model/text.hpp"

namespace ebb {
namespace {

struct TimeUnit {
  std::string_view name;
  Duration length;
};
constexpr std::array<TimeUnit, 5> time_units{{{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};
constexpr std::string_view size_prefixes = "kmgtp";
constexpr std::string_view number_characters = "0123456789.";

std::string_view take(std::string_view& text, std::size_t length) {
  const auto taken = text.substr(0, length);
  text = trim(text.substr(taken.size()));
  return taken;
}

std::optional<double> bytes_per(std::string unit) {
  if (unit == "b") return 1;
  if (unit.ends_with('b')) unit.pop_back();
  const bool binary = unit.ends_with('i');
  if (binary) unit.pop_back();
  const auto power = unit.size() == 1 ? size_prefixes.find(unit) : std::string_view::npos;
  if (power == std::string_view::npos) return std::nullopt;
  return std::pow(binary ? 1024 : 1000, power + 1);
}

}  // namespace

Duration parse_duration(std::string_view text) {
  if (to_number(text)) throw Failure("'{0}' needs a unit, as in {0}s or {0}m", excerpt(text));
  const std::string lowered = lower(trim(text));
  std::string_view rest = lowered;
  double seconds = 0;
  do {
    const auto number = to_number(take(rest, rest.find_first_not_of(number_characters)));
    const auto name = trim(take(rest, rest.find_first_of(number_characters)));
    const auto* unit = std::ranges::find(time_units, name, &TimeUnit::name);
    if (!number || unit == time_units.end()) {
      throw Failure("'{}' is not a duration such as 500ms, 90s or 1h30m", excerpt(text));
    }
    seconds += *number * to_seconds(unit->length);
  } while (!rest.empty());
  if (seconds > to_seconds(24h * 3650)) throw Failure("'{}' is longer than ten years", excerpt(text));
  return std::chrono::round<std::chrono::microseconds>(from_seconds(seconds));
}

std::int64_t parse_size(std::string_view text) {
  if (to_number(text)) throw Failure("'{0}' needs a unit, as in {0}MiB or {0}GiB", excerpt(text));
  std::string_view rest = trim(text);
  const auto number = to_number(take(rest, rest.find_first_not_of(number_characters)));
  const auto unit = bytes_per(lower(rest));
  if (!number || !unit) throw Failure("'{}' is not a size such as 512MiB, 4Gi or 4GB", excerpt(text));
  if (*number * *unit > 1e18) throw Failure("'{}' is too large", excerpt(text));
  return std::llround(*number * *unit);
}

std::int64_t parse_cores(std::string_view text) {
  const bool thousandths = text.ends_with('m');
  const auto number = to_number(text.substr(0, text.size() - (thousandths ? 1 : 0)));
  const double millicores = number.value_or(0) * (thousandths ? 1 : 1000);
  if (millicores < 1 || millicores > 1e9) {
    throw Failure("'{}' is not a number of cores such as 4, 0.5 or 500m", excerpt(text));
  }
  return std::llround(millicores);
}

std::string format_duration(Duration duration) {
  if (duration <= 0s) return "0s";
  if (duration < 999ms)
    return fmt::format("{}ms", std::chrono::ceil<std::chrono::milliseconds>(duration).count());
  duration = std::chrono::round<std::chrono::seconds>(duration);
  const auto* unit =
      std::ranges::find_if(time_units, [&](const TimeUnit& u) { return duration >= u.length; });
  std::string text = fmt::format("{}{}", duration / unit->length, unit->name);
  const auto* smaller = std::next(unit);
  if (const auto rest = duration % unit->length / smaller->length; rest > 0) {
    text += fmt::format("{}{}", rest, smaller->name);
  }
  return text;
}

std::string format_size(std::int64_t bytes) {
  constexpr std::array names{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t power = 0;
  for (; value >= 1024; ++power) value /= 1024;
  return fmt::format("{:.4g}{}", value, names.at(power));
}

std::string format_cores(std::int64_t millicores) {
  return fmt::format("{}", static_cast<double>(millicores) / 1000);
}

}  // namespace ebb
