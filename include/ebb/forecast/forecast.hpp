#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ebb/model/time.hpp"

// What `grace: auto` knows of one shape. The load is how many of its workers have work or are awaited by
// work. A rise of the load is an arrival, and a fall an end. docs/tuning.md has the method.
namespace ebb::forecast {

// Arrivals of about one size.
struct Stream {
  int size_class = 0;
  int workers = 0;  // the most that one has lately needed
  int running = 0;
  Instant arrived_at = long_ago;
  Instant arrived_before_at = long_ago;
  Instant ended_at = long_ago;

  double rate = 0;                         // that is expected now, a second
  std::array<std::uint16_t, 7> factors{};  // those that the rate is made of
};

// Arrivals that left the load about equally far above its lowest of the boot before. Each found its workers
// ready only if that many were free, since those started for the arrivals before it were still booting.
struct Surge {
  int size_class = 0;
  int workers = 0;
  double arrivals = 0;  // these two fade
  double own_workers = 0;
};

// What has happened lately, and what is expected for as long as nothing more does.
struct Outlook {
  std::optional<int> load;  // nothing if it could not be seen
  Instant from = long_ago;
  WallTime wall{};  // at `from`
  Instant until = long_ago;
  Instant arrived_at = long_ago;
  Instant ended_at = long_ago;
  int last_arrival = 1;
  std::vector<Stream> streams;  // smallest first
  std::vector<Surge> surges;    // the same, as of the last arrival
  std::vector<std::pair<Instant, int>>
      lows;  // of the load since each time in the last boot, and when each ended
};

// How many workers without work are worth their cost.
struct Reserve {
  int workers = 0;
  double rate = 0;     // of the arrivals that these could serve
  double worth = 0;    // of serving them, in idle workers
  Duration horizon{};  // over which those two are means
  double forgone = 0;  // the rate of those that the other free workers could
};

// The mean time between arrivals.
inline Duration interval_of(double rate) { return from_seconds(std::min(1 / rate, 1e8)); }

class Forecast {
 public:
  // Nothing if the present outlook still holds. `unseen`: work came and went too quickly to show in the load.
  [[nodiscard]] std::optional<Outlook> revise(int load, bool unseen, Moment now) const;
  // The outlook that follows `outlook` if nothing happens.
  [[nodiscard]] Outlook after(Outlook outlook) const;
  // Of the `free` workers that exist, and as many spares as there is `room` for.
  [[nodiscard]] Reserve reserve(const Outlook& outlook, int free, int room, double wait_weight) const;

  // Learns how right the present outlook was, and takes on the next.
  void learn(Outlook next);
  // Nothing is learnt from a time in which the load cannot be seen.
  void lose_sight() { outlook_.load.reset(); }
  void booted(Duration time);

  [[nodiscard]] const Outlook& outlook() const { return outlook_; }
  [[nodiscard]] Duration boot() const { return from_seconds(boot_seconds_); }

  [[nodiscard]] std::string save(Moment now) const;
  // Text that save() did not write gives a forecast that knows nothing.
  static Forecast load(const std::string& text, Moment now);

 private:
  // By how much some circumstance multiplies a stream's rate.
  struct Factor {
    float value = 1;
    float evidence = 3;  // in expected arrivals

    bool operator==(const Factor&) const = default;
  };

  void expect(Outlook& outlook, Moment now) const;
  [[nodiscard]] Reserve look_ahead(const Outlook& present, Reserve best, int free, double wait_weight) const;
  [[nodiscard]] double fading(Duration time) const;
  void note_change(Outlook& outlook, int change, Instant now) const;

  std::vector<Factor> factors_;
  Outlook outlook_;
  double boot_seconds_ = 60;
  int boots_ = 0;
  int arrivals_ = 0;
};

}  // namespace ebb::forecast
