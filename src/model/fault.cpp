#include "ebb/model/fault.hpp"

#include <utility>

#include <fmt/core.h>

#include "ebb/model/units.hpp"

namespace ebb {

std::optional<LogLine> Fault::raise(const std::string& message, Instant now, Duration patience) {
  constexpr Duration between_reminders = 10min;
  message_ = message;
  if (since_ == never) since_ = now;
  if (now < since_ + patience) return std::nullopt;
  if (logged_at_ < since_) {
    logged_at_ = now;
    return LogLine{Level::error, event_, message};
  }
  if (now < logged_at_ + between_reminders) return std::nullopt;
  logged_at_ = now;
  return LogLine{Level::error, event_, fmt::format("for {} now, {}", format_duration(now - since_), message)};
}

std::optional<LogLine> Fault::clear(std::string_view message, Instant now) {
  if (since_ == never) return std::nullopt;
  message_.clear();
  const Duration length = now - std::exchange(since_, never);
  if (std::exchange(logged_at_, long_ago) == long_ago) return std::nullopt;
  return LogLine{Level::info, "recovered", fmt::format("{} after {}", message, format_duration(length))};
}

}  // namespace ebb
