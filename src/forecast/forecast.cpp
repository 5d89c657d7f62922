#include "ebb/forecast/forecast.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ebb::forecast {
namespace {

constexpr double classes_per_doubling = 4;
constexpr Duration size_memory = 6h;
constexpr Duration longest_outlook = 1h;
// Before anything is learnt: the arrivals expected in as long again as a stream has been quiet, plus a boot.
constexpr double first_guess = 0.15;
constexpr float step = 0.7F;
// Evidence stops growing here, so that the factors follow a site that changes.
constexpr float most_evidence = 80;
constexpr int boots_averaged = 20;
// A surge counts e times less after so many boots.
constexpr double boots_remembered = 40;

// Times are told apart by powers of two, up to six days.
constexpr int ages = 20;
constexpr int coarse_ages = ages / 2;
constexpr int sizes = 12;

// Where each table of factors begins. The last two exist once for each stream.
constexpr int by_state = 0;
constexpr int by_rhythm = by_state + (3 * ages);
constexpr int by_any_arrival = by_rhythm + (ages * ages);
constexpr int by_any_end = by_any_arrival + (ages * coarse_ages);
constexpr int by_hour = by_any_end + (ages * coarse_ages);
constexpr int by_stream = by_hour + (12 * 2 * 2);
constexpr int by_predecessor = by_stream + coarse_ages;
constexpr int per_stream = coarse_ages + (sizes * 4);

int doublings(std::int64_t number) { return std::bit_width(static_cast<std::uint64_t>(number)); }

template <class Entry>
Entry& entry_for(std::vector<Entry>& entries, int workers) {
  const auto size_class = static_cast<int>(std::ceil((classes_per_doubling * std::log2(workers)) - 1e-9));
  auto found = std::ranges::lower_bound(entries, size_class, {}, &Entry::size_class);
  if (found == entries.end() || found->size_class != size_class)
    found = entries.insert(found, {size_class, workers});
  return *found;
}

void note_arrival(Outlook& outlook, int workers, Instant now) {
  Stream& stream = entry_for(outlook.streams, workers);
  stream.workers = now - stream.arrived_at < size_memory ? std::max(stream.workers, workers) : workers;
  stream.arrived_before_at = stream.arrived_at;
  stream.arrived_at = outlook.arrived_at = now;
  ++stream.running;
  outlook.last_arrival = workers;
}

void note_end(Outlook& outlook, int workers, Instant now) {
  Stream& stream = entry_for(outlook.streams, workers);
  stream.ended_at = outlook.ended_at = now;
  stream.running = std::max(0, stream.running - 1);
}

// Two hours of a working day, or of a weekend.
int slot_of_week(WallTime time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const bool weekend = std::chrono::weekday(day).iso_encoding() > 5;
  return static_cast<int>((time - day) / 2h) + (weekend ? 12 : 0);
}

}  // namespace

std::optional<Outlook> Forecast::revise(int load, bool unseen, Moment now) const {
  if (outlook_.load == load && !unseen && now.instant < outlook_.until) return std::nullopt;
  Outlook next = outlook_;
  const int change = load - next.load.value_or(load);
  next.load = load - change;
  if (change != 0) {
    note_change(next, change, now.instant);
  } else if (unseen) {
    note_change(next, 1, now.instant);
    note_change(next, -1, now.instant);
  }
  expect(next, now);
  return next;
}

double Forecast::fading(Duration time) const {
  return std::exp(-to_seconds(time) / (boots_remembered * std::max(1.0, boot_seconds_)));
}

void Forecast::note_change(Outlook& outlook, int change, Instant now) const {
  const int before = *outlook.load;
  outlook.load = before + change;
  std::erase_if(outlook.lows,
                [&](const auto& low) { return low.first < now - boot() || low.second >= before; });
  outlook.lows.emplace_back(now, before);
  if (change < 0) {
    note_end(outlook, -change, now);
    return;
  }
  const double left = fading(now - outlook.arrived_at);
  for (auto& surge : outlook.surges) {
    surge.arrivals *= left;
    surge.own_workers *= left;
  }
  std::erase_if(outlook.surges, [](const Surge& surge) { return surge.arrivals < 1e-3; });
  const int height = *outlook.load - outlook.lows.front().second;
  Surge& surge = entry_for(outlook.surges, height);
  surge.workers = surge.arrivals < 0.1 ? height : std::max(surge.workers, height);
  surge.arrivals += 1;
  surge.own_workers += change;
  note_arrival(outlook, change, now);
}

Outlook Forecast::after(Outlook outlook) const {
  expect(outlook, {outlook.until, outlook.wall + (outlook.until - outlook.from)});
  return outlook;
}

void Forecast::expect(Outlook& outlook, Moment now) const {
  // Moments that are close beside a boot make no difference.
  const Duration finest = std::max<Duration>(boot() / 6, 1s);
  const auto age_of = [&](Duration time) {
    return std::min(doublings(std::max(time, finest) / 2s), ages - 1);
  };
  const int youngest = age_of(0s);
  const int any_arrival = age_of(now.instant - outlook.arrived_at);
  const int any_end = age_of(now.instant - outlook.ended_at);
  const int predecessor = (4 * std::min(doublings(outlook.last_arrival - 1), sizes - 1)) +
                          std::min((any_arrival - youngest) / 3, 3);
  const int slot = slot_of_week(now.wall);

  for (auto& stream : outlook.streams) {
    const int age = age_of(now.instant - std::max(stream.arrived_at, stream.ended_at));
    const int state = stream.ended_at < stream.arrived_at ? 2 : std::min(stream.running, 1);
    const int own = stream.size_class * per_stream;
    const std::array factors{by_state + (3 * age) + state,
                             by_rhythm + (ages * age_of(now.instant - stream.arrived_at)) +
                                 age_of(stream.arrived_at - stream.arrived_before_at),
                             by_any_arrival + (coarse_ages * any_arrival) + (age / 2),
                             by_any_end + (coarse_ages * any_end) + (age / 2),
                             by_hour + (2 * slot) + (age - youngest >= 6 ? 1 : 0),
                             own + by_stream + (age / 2),
                             own + by_predecessor + predecessor};
    std::ranges::copy(factors, stream.factors.begin());
    stream.rate = first_guess / ((2 << age) + boot_seconds_);
    for (const auto factor : stream.factors)
      stream.rate *= factor < factors_.size() ? factors_[factor].value : 1;
  }
  const Duration quiet = now.instant - std::max(outlook.arrived_at, outlook.ended_at);
  outlook.from = now.instant;
  outlook.wall = now.wall;
  outlook.until = now.instant + std::min(std::max<Duration>(quiet, (2s * (1 << youngest))), longest_outlook);
}

// One step of Newton's method on the likelihood of what came, for each factor that had a part in the outlook.
void Forecast::learn(Outlook next) {
  if (outlook_.load) {
    const double seconds = to_seconds(std::min(next.from, outlook_.until) - outlook_.from);
    const bool has_arrival = next.arrived_at > outlook_.arrived_at;
    const int arrived = has_arrival ? entry_for(next.streams, next.last_arrival).size_class : -1;
    for (const auto& stream : outlook_.streams) {
      const auto expected = static_cast<float>(stream.rate * seconds);
      const float seen = stream.size_class == arrived ? 1 : 0;
      if (stream.factors.back() >= factors_.size()) factors_.resize(stream.factors.back() + 1);
      for (const auto index : stream.factors) {
        Factor& factor = factors_[index];
        factor.evidence = std::min(factor.evidence + expected, most_evidence);
        factor.value =
            std::clamp(factor.value * (factor.evidence + step * seen) / (factor.evidence + step * expected),
                       1e-4F, 1e4F);
      }
    }
    if (has_arrival) arrivals_ = std::min(arrivals_ + 1, 1'000'000'000);
  }
  outlook_ = std::move(next);
}

void Forecast::booted(Duration time) {
  boots_ = std::min(boots_ + 1, boots_averaged);
  boot_seconds_ += (to_seconds(time) - boot_seconds_) / boots_;
}

}  // namespace ebb::forecast
