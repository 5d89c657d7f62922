#pragma once

#include <list>

#include "ebb/io/async.hpp"

// Ways for coroutines to wait for each other.
namespace ebb::io {

// Wakes all that wait at the time.
class Condition {
 public:
  void notify_all();
  // Returns whether it was notified.
  Task<bool> wait_until(Instant deadline) const;

 private:
  mutable std::list<Signal*> waiters_;
};

// A bound on how many things run at once. Those that wait are served by rank, lowest first, and then in
// order.
class Slots {
 public:
  // It is free again once the last copy has gone.
  using Slot = std::shared_ptr<void>;

  explicit Slots(int size = 1);

  void resize(int size);
  // Calls `use` once a slot is free, which may be now.
  void take(int rank, std::function<void(Slot)> use);
  // Null if the deadline passes first.
  Task<Slot> wait(int rank = 0, Instant deadline = never);

 private:
  struct State;
  static void serve(const std::shared_ptr<State>& state);

  std::shared_ptr<State> state_;
};

}  // namespace ebb::io
