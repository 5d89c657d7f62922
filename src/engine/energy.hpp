#pragma once

#include "fleet.hpp"

namespace ebb::engine {

// The power that a pool's machines do not draw, as they are off. The ledger keeps what one machine of a shape
// draws, and what all that ebb switches would; the workers' lives give the rest.
class EnergyMeter {
 public:
  // Nothing counts once the pool `has_left` this daemon's hands.
  void update(const Fleet& fleet, bool has_left);
  [[nodiscard]] std::optional<EnergySaved> read(Instant now) const;

 private:
  std::optional<EnergySaved> saved_;
  Instant updated_at_{};
};

}  // namespace ebb::engine
