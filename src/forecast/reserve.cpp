// How many workers without work a forecast pays for. All amounts are in idle workers.
#include <algorithm>
#include <cmath>

#include "ebb/forecast/forecast.hpp"

namespace ebb::forecast {
namespace {

// A spare costs a whole boot before it is of use, and the burst that it is for may be over by then.
constexpr double cost_of_a_spare = 6;
constexpr int arrivals_before_spares = 20;
constexpr int boots_ahead = 8;

// Adds up arrivals from the smallest, and remembers the reserve that gains most.
class Scales {
 public:
  Scales(int free, int room, double boot_seconds, double wait_weight)
      : free_(free), room_(room), boot_seconds_(boot_seconds), wait_weight_(wait_weight) {}

  // An arrival that finds `needed` workers ready is spared a boot's wait, and the site the boots of those
  // that it takes, unless they have yet to be started.
  void add(int needed, double rate, double taken) {
    const int spares = std::max(0, needed - free_);
    if (spares > room_) return;
    worth_ += rate * boot_seconds_ * (wait_weight_ + (spares == 0 ? taken : 0));
    rate_ += rate;
    if (spares == 0) servable_ = rate_;
    const double gain = worth_ - (needed - spares) - (cost_of_a_spare * spares);
    if (gain <= best_gain_) return;
    best_gain_ = gain;
    best_ = {needed, rate_, worth_};
  }

  [[nodiscard]] Reserve best() const {
    Reserve best = best_;
    best.forgone = std::max(0.0, servable_ - best.rate);
    return best;
  }

 private:
  int free_;
  int room_;
  double boot_seconds_;
  double wait_weight_;
  double rate_ = 0;
  double servable_ = 0;
  double worth_ = 0;
  double best_gain_ = 0;
  Reserve best_;
};

double total_rate(const Outlook& outlook) {
  double rate = 0;
  for (const auto& stream : outlook.streams) rate += stream.rate;
  return rate;
}

}  // namespace

Reserve Forecast::reserve(const Outlook& outlook, int free, int room, double wait_weight) const {
  Scales singly(free, arrivals_ < arrivals_before_spares ? 0 : room, boot_seconds_, wait_weight);
  Scales in_surges = singly;
  for (const auto& stream : outlook.streams) singly.add(stream.workers, stream.rate, stream.workers);

  // The coming arrivals are taken to pile up as the recent ones did. The one added stands for all that has
  // faded.
  const double left = fading(outlook.from - outlook.arrived_at);
  double recent = 1;
  for (const auto& surge : outlook.surges) recent += left * surge.arrivals;
  const double rate_of_each = total_rate(outlook) * left / recent;
  for (const auto& surge : outlook.surges)
    in_surges.add(surge.workers, rate_of_each * surge.arrivals, surge.own_workers / surge.arrivals);

  Reserve best = std::ranges::max(singly.best(), in_surges.best(), {}, &Reserve::workers);
  best.horizon = outlook.until - outlook.from;
  const auto could_use_more = [&](const Stream& stream) {
    return stream.workers > best.workers && stream.workers <= free;
  };
  return std::ranges::any_of(outlook.streams, could_use_more) ? look_ahead(outlook, best, free, wait_weight)
                                                              : best;
}

// Work that comes after a pause may pay for keeping more workers through it than the present does.
Reserve Forecast::look_ahead(const Outlook& present, Reserve best, int free, double wait_weight) const {
  Outlook outlook = present;
  std::erase_if(outlook.streams, [&](const Stream& stream) { return stream.workers > free; });
  struct Sums {
    double arrivals = 0;
    double worth = 0;
    double gain = 0;  // over keeping only what the present pays for
  };
  std::vector<Sums> sums(outlook.streams.size());
  const int kept_anyway = best.workers;
  double best_gain = 0;
  double seconds = 0;
  for (double still_quiet = 1; outlook.from < present.from + boots_ahead * boot();
       outlook = after(std::move(outlook))) {
    // Each outlook counts by how long it can be expected to last with nothing having arrived.
    const double all = total_rate(outlook);
    const double cut_short = -std::expm1(-all * to_seconds(outlook.until - outlook.from));
    const double lasts = still_quiet * cut_short / all;
    still_quiet *= 1 - cut_short;
    seconds += lasts;
    double rate = 0;
    double worth = 0;
    double gain_anyway = 0;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const Stream& stream = outlook.streams[i];
      rate += stream.rate;
      worth += stream.rate * boot_seconds_ * (wait_weight + stream.workers);
      if (stream.workers <= kept_anyway) gain_anyway = std::max(gain_anyway, worth - stream.workers);
      Sums& sum = sums[i];
      sum.arrivals += lasts * rate;
      sum.worth += lasts * worth;
      sum.gain += lasts * (worth - stream.workers - gain_anyway);
      if (stream.workers <= kept_anyway || sum.gain <= best_gain) continue;
      best_gain = sum.gain;
      best = {stream.workers, sum.arrivals / seconds, sum.worth / seconds, outlook.until - present.from,
              best.forgone};
    }
  }
  return best;
}

}  // namespace ebb::forecast
