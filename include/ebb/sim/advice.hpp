#pragma once

#include <optional>

#include "ebb/sim/replay.hpp"

// Which shapes and which rule for scaling down suit a history. They are chosen on its first two thirds, and
// all figures are from the last.
namespace ebb::sim {

struct Question {
  std::vector<policy::Shape> on_offer;  // none for the pool's own
  std::optional<Duration> mean_wait;  // by default that of a plain time-out, or half a boot if that is longer
  std::optional<double> buying_share;  // what an hour of a bought machine costs, beside a rented one
  std::function<void(double done)> on_progress;
};

struct Purchase {
  std::string shape;
  int machines = 0;
  double saving = 0;
};

struct Advice {
  SimulatedPool pool;  // as advised
  Duration mean_wait{};
  bool meets_wait = true;  // on the part that it was chosen on
  Millis from = 0;         // the part that it is judged on
  Millis until = 0;
  Outcome always_on;  // with the recorded waits, or negative ones if there are none
  Outcome time_out;
  Outcome present;
  Outcome advised;
  std::vector<Purchase> purchases;
};

inline constexpr Duration plain_time_out = 10min;

// Throws Failure.
Advice advise(const Trace& trace, const SimulatedPool& simulated, const Setup& setup,
              const Question& question);

}  // namespace ebb::sim
