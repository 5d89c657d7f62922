#include "ebb/plan/health.hpp"

#include <utility>

namespace ebb::plan {
namespace {

constexpr Duration longest_pause = 10min;
constexpr int throttles_before_failure = 5;

}  // namespace

std::optional<Duration> ShapeHealth::start_failed(Instant requested_at, Instant now, Duration retry) {
  if (requested_at < starts.failed_at) return std::nullopt;
  return starts.fail(now, retry, longest_pause);
}

std::optional<Duration> ShapeHealth::throttled(Instant requested_at, Instant now, Duration retry) {
  if (requested_at < throttle.failed_at) return std::nullopt;
  if (throttle.failures >= throttles_before_failure) return start_failed(requested_at, now, retry);
  return throttle.fail(now, std::min<Duration>(1s, retry), retry);
}

std::optional<Duration> ShapeHealth::died(Instant requested_at, Instant now, Duration retry) {
  if (requested_at < deaths.failed_at) return std::nullopt;
  // One death is bad luck and is made good at once. Its replacement dying too is a loop.
  if (now > std::max(deaths.failed_at, deaths.until) + longest_pause) {
    deaths = {.failed_at = now};
    return std::nullopt;
  }
  return deaths.fail(now, retry, longest_pause);
}

bool ShapeHealth::joined(Instant requested_at) {
  if (requested_at >= throttle.failed_at) throttle = {};
  // Any node that works shows that those which failed did so by faults of their own.
  const bool were_nodes_at_fault = std::exchange(failed_nodes, 0) > 0;
  if (starts.failures == 0 || (requested_at < starts.failed_at && !were_nodes_at_fault)) return false;
  starts = {};
  return true;
}

const ShapeHealth& Health::shape(std::string_view name) const {
  static const ShapeHealth untried;
  const auto found = shapes.find(name);
  return found == shapes.end() ? untried : found->second;
}

const NodeHealth& Health::node(std::string_view name) const {
  static const NodeHealth untried;
  const auto found = nodes.find(name);
  return found == nodes.end() ? untried : found->second;
}

Remedy Health::remedy_for(std::string_view name, const policy::Shape& rules, Instant now) const {
  const NodeHealth::Wish& wish = node(name).wish;
  if (wish.job_must_stay) {
    const bool overdue = wish.failures > 0 && now >= wish.first_tried_at + rules.scale_up.boot_timeout;
    return overdue ? Remedy::give_up : Remedy::start;
  }
  // An admin who powers a node up may have mended it.
  if (!wish.for_a_job) return Remedy::start;
  const bool hopeless = node(name).quarantine.holds(now) || shape(rules.name).paused_until() > now;
  return hopeless ? Remedy::requeue : Remedy::start;
}

}  // namespace ebb::plan
