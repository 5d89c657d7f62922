#include "ebb/runtime/pacer.hpp"

#include <algorithm>

namespace ebb::runtime {

void Pacer::charge(const std::string& kind, Duration took, Instant now) {
  // A slow answer may only mean that the scheduler was busy with something else. The quickest recent one
  // shows what the request itself costs.
  Samples& samples = samples_[kind];
  samples.latest.at(samples.count++ % samples.latest.size()) = took;
  const Duration cost = *std::min_element(
      samples.latest.begin(), samples.latest.begin() + std::min(samples.count, samples.latest.size()));
  spent_ += cost;
  constexpr Duration longest_pause = 15s;
  paid_at_ = std::min(std::max(paid_at_, now) + cost * time_per_load, now + burst + longest_pause);
}

}  // namespace ebb::runtime
