#include "usage_clock.hpp"

#include <utility>

#include <fmt/core.h>

#include "ebb/model/units.hpp"

namespace ebb::engine {
namespace {

// A scheduler that takes longer was stalled, perhaps by a large graph that is arriving.
constexpr Duration prompt_answer = 2s;
// Polls further apart than this mean that ebb itself stood still.
constexpr Duration longest_gap = 1min;

Use use_of(const Usage& usage, bool stuck) {
  if (usage.running > 0 || (usage.waiting > 0 && !stuck)) return Use::busy;
  if (usage.holds_results) return Use::holding;
  if (usage.waiting > 0) return Use::stuck;
  return usage.has_clients ? Use::connected : Use::empty;
}

}  // namespace

void UsageClock::restore(UsageTimers timers, const policy::Pool& pool) {
  timers_ = std::move(timers);
  // Nobody knows what became of a removal that was under way, so it is decided and made again.
  if (!pool.cleanup || timers_.removal == Removal::begun) timers_.removal = Removal::none;
  // The scheduler may have come back since, so this daemon must meet some of the silence itself.
  const Duration limit = pool.probe->give_up_after.value_or(Duration::max());
  timers_.silent_for = std::min(timers_.silent_for, limit - std::min(limit / 2, longest_gap));
}

void UsageClock::observed(const std::optional<Usage>& usage, bool stuck, Instant began, Instant ended) {
  // One that answers again after its clean-up is a new scheduler.
  if (is_removed() && timers_.silent_for > 0s) timers_ = {};
  confirmed(began, ended);
  has_read_ = true;
  if (!usage) return;
  clients_are_activity_ = !usage->counts_activity && usage->has_clients;
  const Use use = use_of(*usage, stuck);
  if (use != timers_.use || usage->signature != timers_.signature) timers_ = {use, usage->signature};
}

void UsageClock::confirmed(Instant began, Instant ended) {
  const Instant before = std::exchange(answered_at_, ended);
  if (before != never && ended - began < prompt_answer && ended - before < longest_gap)
    timers_.unchanged_for += ended - before;
  timers_.silent_for = 0s;
  silent_at_ = never;
}

void UsageClock::failed(bool silent, Instant now) {
  const Instant before = std::exchange(silent_at_, silent ? now : never);
  if (silent && before != never && now - before < longest_gap) timers_.silent_for += now - before;
  answered_at_ = never;
}

bool UsageClock::has_given_up(const policy::Pool& pool) const {
  return silent_at_ != never && pool.probe->give_up_after && timers_.silent_for >= *pool.probe->give_up_after;
}

std::optional<Countdown> UsageClock::countdown(const policy::Pool& pool) const {
  if (!pool.cleanup || is_removed()) return std::nullopt;
  const auto count = [](std::optional<Duration> limit, Duration passed,
                        std::string_view state) -> std::optional<Countdown> {
    if (!limit) return std::nullopt;
    return Countdown{*limit, std::max<Duration>(0s, *limit - passed),
                     fmt::format("{} for {}", state, format_duration(*limit))};
  };
  if (silent_at_ != never) return count(pool.probe->give_up_after, timers_.silent_for, "silent");
  if (!answers() || clients_are_activity_) return std::nullopt;
  switch (timers_.use) {
    case Use::holding:
      return count(pool.cleanup->holding, timers_.unchanged_for, "only holding results");
    case Use::stuck:
      return count(pool.cleanup->stuck, timers_.unchanged_for, "stuck on tasks that no worker runs");
    case Use::connected:
      return count(pool.cleanup->connected, timers_.unchanged_for, "idle with a client connected");
    case Use::empty:
      return count(pool.cleanup->idle, timers_.unchanged_for, "idle");
    default:
      return std::nullopt;
  }
}

}  // namespace ebb::engine
