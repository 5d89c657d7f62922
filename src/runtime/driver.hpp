#pragma once

#include "ebb/runtime/discovery.hpp"
#include "ebb/runtime/probe.hpp"
#include "machine_lock.hpp"
#include "scaler_calls.hpp"

namespace ebb::runtime {

// Carries out the effects of one pool or entry that call a back end. Each is a coroutine of its own, so none
// delays another. Those under way when it is disconnected are left to finish, unheard.
class Driver : public std::enable_shared_from_this<Driver> {
 public:
  static std::shared_ptr<Driver> open(Runtime& runtime, const std::string& name);
  Driver(Runtime& runtime, const std::string& name)
      : runtime_(runtime), name_(name), scalers_(std::make_shared<ScalerCalls>(runtime, name)) {}

  void carry_out(engine::effect::Wake& wake);
  void carry_out(engine::effect::Connect& connect);
  void carry_out(engine::effect::Disconnect& disconnect);
  void carry_out(engine::effect::Check& check);
  void carry_out(engine::effect::Read& read);
  void carry_out(engine::effect::List& list) { scalers_->list(std::move(list)); }
  void carry_out(engine::effect::Call& call);
  void carry_out(engine::effect::Begin& begin);
  void carry_out(engine::effect::WarnOwner& warning);
  void carry_out(engine::effect::ReadLease& read);
  void carry_out(engine::effect::WriteLease& write);

  [[nodiscard]] const std::shared_ptr<Discovery>& discovery() const { return discovery_; }

 private:
  using Self = std::shared_ptr<Driver>;

  template <class What>
  void send(What what);
  // A callback that sends the event, for as long as the driver lives.
  template <class What>
  std::function<void()> sender_of(What what);
  void open_probe(engine::PoolPolicy sized);
  // A probe is made once the sizes of the shapes are known. Both throw Failure until then.
  Task<std::shared_ptr<Probe>> ready_probe();
  Task<std::shared_ptr<LeaseStore>> lease_store();

  // Each coroutine takes the driver's own pointer, to keep it alive.
  Task<> keep_time(Self self);
  Task<> poll(Self self, engine::CallId id, std::optional<Question> question);
  Task<> ask_for_turn(Self self, engine::effect::Call call);
  Task<> call_scheduler(Self self, engine::effect::Call call);
  Task<> call_probe(engine::effect::Call call, engine::event::Answered* answer);
  Task<> remove_cluster(engine::effect::Call call);
  Task<> read_lease(Self self);
  Task<> write_lease(Self self, std::string text);

  Runtime& runtime_;
  std::string name_;
  engine::PoolPolicy policy_;
  std::shared_ptr<Probe> probe_;
  io::Slots sizing_;
  std::shared_ptr<Discovery> discovery_;
  std::shared_ptr<ScalerCalls> scalers_;
  std::optional<MachineLock> lock_;
  Instant wake_at_ = never;
  io::Signal wake_moved_;
  bool is_closed_ = false;
};

}  // namespace ebb::runtime
