#pragma once

#include <unordered_map>

#include "ebb/io/waiting.hpp"
#include "ebb/runtime/runtime.hpp"
#include "ebb/runtime/scaler.hpp"

namespace ebb::runtime {

// One pool's calls to its scalers: in batches, no more than `at_once` together, and in order for each worker.
class ScalerCalls : public std::enable_shared_from_this<ScalerCalls> {
 public:
  ScalerCalls(Runtime& runtime, std::string pool) : runtime_(runtime), pool_(std::move(pool)) {}

  void set_policy(engine::PoolPolicy policy);
  // The same policy, with the sizes that its shapes leave to their scalers.
  void set_sizes(engine::PoolPolicy sized) { sized_ = std::move(sized); }
  void close();

  void list(engine::effect::List list);
  void call(engine::effect::Call call);
  void begin(engine::effect::Begin begin);

 private:
  using Self = std::shared_ptr<ScalerCalls>;
  using Call = engine::effect::Call;
  // Lists keep the pool from going blind, and stops make room.
  enum Rank : std::uint8_t { of_list, of_stop, of_readiness, of_start };

  struct Room {
    io::Slots::Slot slot;
    io::Slots::Slot spacer;  // null unless the call keeps its distance from the next
  };
  struct RunningStart {
    std::shared_ptr<Scaler> scaler;
    bool has_returned = false;
    io::Condition returned{};
  };

  template <class What>
  void send(What what);
  // Throws Failure if it cannot be made.
  std::shared_ptr<Scaler> scaler_for(const engine::ScalerPolicy& settings);
  io::Slots& slots_for(const policy::ScalerSettings& settings);
  [[nodiscard]] Batch batch_of(const Call& call) const;
  void queue(const Call& call, const Names& workers);
  // Asks the engine whether the call is to go ahead.
  void offer_turn(engine::event::Turn turn, Room room);

  // Each coroutine takes this object's own pointer, to keep it alive.
  Task<> run_list(Self self, engine::effect::List list);
  Task<> queue_once_stored(Self self, Call call);
  Task<> queue_after_start(Self self, Call call, Names workers);
  Task<> await_turn_apart(Self self, engine::ScalerPolicy scaler, engine::event::Turn turn);
  Task<> run_start(Self self, Call call, io::Slots::Slot slot);
  Task<> await_readiness(Self self, Call call, StartResult result);
  Task<> run_other(Self self, Call call, io::Slots::Slot slot);

  Runtime& runtime_;
  std::string pool_;
  engine::PoolPolicy policy_;  // null once it is closed
  engine::PoolPolicy sized_;
  std::map<engine::ScalerPolicy, std::shared_ptr<Scaler>> scalers_;
  std::map<Verb, io::Slots> spacers_;       // each is held from one spaced call until the next may begin
  std::map<std::string, io::Slots> slots_;  // by identity
  std::map<engine::CallId, Room> turns_;    // that the engine has been asked about
  std::unordered_map<std::string, std::shared_ptr<RunningStart>> starts_;  // by worker
  std::unordered_map<std::string, engine::CallId> checks_;                 // of readiness, by worker
  engine::CallId last_ticket_ = 0;
};

}  // namespace ebb::runtime
