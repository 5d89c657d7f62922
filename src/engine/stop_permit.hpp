#pragma once

#include <optional>
#include <variant>

#include "ebb/plan/reason.hpp"

namespace ebb::engine {

struct Fleet;
struct Worker;

// That no work is on a worker, and none can land. Only prove_idle() can make one.
class IdleProof {
  explicit IdleProof() = default;
  friend std::optional<IdleProof> prove_idle(const Fleet& fleet, const Worker& worker, Instant now);
};

// That a worker may be stopped without such proof. Only find_waiver() can make one.
class Waiver {
 public:
  [[nodiscard]] plan::Cause cause() const { return cause_; }

 private:
  explicit Waiver(plan::Cause cause) : cause_(cause) {}
  friend std::optional<Waiver> find_waiver(const Fleet& fleet, const Worker& worker);

  plan::Cause cause_;
};

using StopPermit = std::variant<IdleProof, Waiver>;

// How old the read before a stop may be.
inline constexpr Duration freshness = 250ms;

std::optional<Waiver> find_waiver(const Fleet& fleet, const Worker& worker);
// Whether the latest read would prove that, if it were fresh.
bool looks_idle(const Fleet& fleet, const Worker& worker, Instant now);
std::optional<IdleProof> prove_idle(const Fleet& fleet, const Worker& worker, Instant now);

// Why work could still reach the worker, whatever a drain does; or none.
plan::Cause cause_to_hold(const Fleet& fleet, const Worker& worker);
// Whether the worker would be gone before anyone could submit work.
bool no_work_can_reach(const Fleet& fleet, const Worker& worker);

}  // namespace ebb::engine
