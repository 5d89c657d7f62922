#include "worker.hpp"

#include <fmt/core.h>

#include "ebb/model/overloaded.hpp"

namespace ebb::engine {

//   Starting ──► Ready ◄──► Draining ──► Stopping ──► Gone
//       └─────────────────────┘
//
// With a permit that needs no drain, a stop may also come straight from Starting or Ready.
State next_state(State state, Move move) {
  const auto from = static_cast<WorkerState>(state.index());
  const auto refuse = [&]() -> State {
    throw std::logic_error(fmt::format("no such move for a worker that is {}", name_of(from)));
  };
  if (from == WorkerState::gone) return refuse();
  return std::visit(
      Overloaded{
          [](Starting& was, move::Join&) -> State { return Ready{was.idle_since}; },
          [](Starting&, move::Drain& drain) -> State { return Draining{std::move(drain.reason)}; },
          [](Ready&, move::Drain& drain) -> State { return Draining{std::move(drain.reason)}; },
          [](Draining& was, move::Drain&) -> State { return Draining{std::move(was.reason)}; },
          // Its stop failed, and it is open to work again.
          [](Stopping& was, move::Drain&) -> State { return std::move(was); },
          // It may be closed even if the call failed, or an earlier daemon made it.
          [](Draining&, move::Keep&) -> State { return Ready{.may_be_closed = true}; },
          [](auto&, move::Stop& stop) -> State { return Stopping{std::move(stop.reason)}; },
          [](Stopping&, move::End&) -> State { return Gone{}; },
          [&](auto&, auto&) { return refuse(); },
      },
      state, move);
}

Instant* Worker::idle_timer() {
  if (auto* starting = std::get_if<Starting>(&state)) return &starting->idle_since;
  return is<Ready>() ? &std::get<Ready>(state).idle_since : nullptr;
}

Instant Worker::idle_since() const {
  if (const auto* starting = std::get_if<Starting>(&state)) return starting->idle_since;
  return is<Ready>() ? std::get<Ready>(state).idle_since : never;
}

const plan::Reason& Worker::stop_reason() const {
  static const plan::Reason none;
  if (const auto* draining = std::get_if<Draining>(&state)) return draining->reason;
  return is<Stopping>() ? std::get<Stopping>(state).reason : none;
}

}  // namespace ebb::engine
