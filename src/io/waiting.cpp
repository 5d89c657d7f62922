#include "ebb/io/waiting.hpp"

#include <map>

namespace ebb::io {

void Condition::notify_all() {
  for (Signal* waiter : waiters_) waiter->notify();
}

Task<bool> Condition::wait_until(Instant deadline) const {
  Signal signal;
  const auto place = waiters_.insert(waiters_.end(), &signal);
  const bool notified = co_await signal.wait_until(deadline);
  waiters_.erase(place);
  co_return notified;
}

struct Slots::State {
  int size;
  int taken = 0;
  std::multimap<int, std::function<void(Slot)>> waiting{};
};

Slots::Slots(int size) : state_(std::make_shared<State>(State{size})) {}

void Slots::resize(int size) {
  if (std::exchange(state_->size, size) < size) post([state = state_] { serve(state); });
}

void Slots::take(int rank, std::function<void(Slot)> use) {
  state_->waiting.emplace(rank, std::move(use));
  serve(state_);
}

// One at a time, so that a long queue of those who want nothing any more does not hold up the loop.
void Slots::serve(const std::shared_ptr<State>& state) {
  const auto is_due = [&] { return state->taken < state->size && !state->waiting.empty(); };
  if (!is_due()) return;
  ++state->taken;
  const auto use = std::move(state->waiting.extract(state->waiting.begin()).mapped());
  if (is_due()) post([state] { serve(state); });
  use(Slot(state.get(), [state](void*) {
    --state->taken;
    if (!state->waiting.empty()) post([state] { serve(state); });
  }));
}

Task<Slots::Slot> Slots::wait(int rank, Instant deadline) {
  const auto grant = std::make_shared<std::pair<Slot, Signal>>();
  take(rank, [weak = std::weak_ptr(grant)](Slot slot) {
    if (const auto waiter = weak.lock()) {
      waiter->first = std::move(slot);
      waiter->second.notify();
    }
  });
  if (!grant->first) co_await grant->second.wait_until(deadline);
  co_return std::move(grant->first);
}

}  // namespace ebb::io
