// A forecast as the store keeps it: numbers, with times as milliseconds since 1970.
#include <sstream>

#include <fmt/format.h>

#include "ebb/forecast/forecast.hpp"

namespace ebb::forecast {
namespace {

// Another layout of the factors needs another number here.
constexpr int layout = 1;
constexpr int largest_size_class = 124;

}  // namespace

std::string Forecast::save(Moment now) const {
  const auto stamp = [&](Instant time) {
    return time == long_ago ? 0 : now.wall_of(time).time_since_epoch() / 1ms;
  };
  std::string text = fmt::format("{} {} {} {} {} {} {} {} {}", layout, boot_seconds_, boots_, arrivals_,
                                 stamp(outlook_.arrived_at), stamp(outlook_.ended_at), outlook_.last_arrival,
                                 outlook_.streams.size(), outlook_.surges.size());
  const auto out = std::back_inserter(text);
  for (const auto& stream : outlook_.streams) {
    fmt::format_to(out, "\n{} {} {} {} {} {}", stream.size_class, stream.workers, stream.running,
                   stamp(stream.arrived_at), stamp(stream.arrived_before_at), stamp(stream.ended_at));
  }
  for (const auto& surge : outlook_.surges)
    fmt::format_to(out, "\n{} {} {} {}", surge.size_class, surge.workers, surge.arrivals, surge.own_workers);
  for (std::size_t i = 0; i < factors_.size(); ++i) {
    if (factors_[i] != Factor{})
      fmt::format_to(out, "\n{} {} {}", i, factors_[i].value, factors_[i].evidence);
  }
  return text;
}

Forecast Forecast::load(const std::string& text, Moment now) {
  std::istringstream in(text);
  const auto read_time = [&] {
    std::int64_t stamp = 0;
    in >> stamp;
    // The clock may have been set back since.
    const std::int64_t present = now.wall.time_since_epoch() / 1ms;
    return stamp <= 0 ? long_ago : now.instant - (present - std::min(stamp, present)) * 1ms;
  };
  Forecast forecast;
  Outlook& outlook = forecast.outlook_;
  int found_layout = 0;
  std::size_t streams = 0;
  std::size_t surges = 0;
  in >> found_layout >> forecast.boot_seconds_ >> forecast.boots_ >> forecast.arrivals_;
  outlook.arrived_at = read_time();
  outlook.ended_at = read_time();
  in >> outlook.last_arrival >> streams >> surges;
  while (in && outlook.streams.size() < streams) {
    Stream& stream = outlook.streams.emplace_back();
    in >> stream.size_class >> stream.workers >> stream.running;
    if (stream.size_class < 0 || stream.size_class > largest_size_class) return {};
    for (Instant* time : {&stream.arrived_at, &stream.arrived_before_at, &stream.ended_at})
      *time = read_time();
  }
  while (in && outlook.surges.size() < surges) {
    Surge& surge = outlook.surges.emplace_back();
    in >> surge.size_class >> surge.workers >> surge.arrivals >> surge.own_workers;
  }
  if (!in || found_layout != layout || outlook.last_arrival < 1) return {};
  Factor factor;
  for (std::uint16_t index = 0; in >> index >> factor.value >> factor.evidence;) {
    forecast.factors_.resize(std::max<std::size_t>(forecast.factors_.size(), index + 1));
    forecast.factors_[index] = factor;
  }
  return forecast;
}

}  // namespace ebb::forecast
