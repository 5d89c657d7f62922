#pragma once

#include <cstdint>
#include <vector>

namespace ebb::engine {

// One pool's claim on a limit that it shares.
struct Claim {
  double weight = 1;
  double unit = 1;  // how much of the limit one of its workers takes
  std::int64_t held = 0;
  std::int64_t usable = 0;  // the workers that it has work for
};

struct FairShares {
  std::vector<std::int64_t> workers;  // one for each claim
  double left = 0;
};

// Hands out workers one by one, each to the claim that has least for its weight and can use more. Among
// equals, one that holds the worker already keeps it, so that shares do not flap. Idle workers come last.
FairShares share_fairly(const std::vector<Claim>& claims, double amount);

}  // namespace ebb::engine
