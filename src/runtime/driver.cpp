#include "driver.hpp"

#include "ebb/io/child.hpp"
#include "ebb/io/journal.hpp"

namespace ebb::runtime {
namespace {

namespace effect = engine::effect;
namespace event = engine::event;

Task<> run_cleanup_command(std::string owner, engine::PoolPolicy pool) {
  if (!pool->cleanup || pool->cleanup->command.empty()) co_return;
  const policy::Variables values{{"owner", owner}, {"pool", pool->name}};
  io::Command command{.arguments = policy::expand(pool->cleanup->command, values),
                      .directory = pool->file.parent_path(),
                      .timeout = 10min};
  for (const auto& [name, value] : environment(values, {})) command.environment[name] = value;
  co_await io::run_successfully(std::move(command));
}

std::shared_ptr<Remover> remover_of(const policy::Pool& pool) {
  return dynamic_cast<const ProbeRecipe&>(*pool.probe).remover;
}

}  // namespace

std::shared_ptr<Driver> Driver::open(Runtime& runtime, const std::string& name) {
  auto driver = std::make_shared<Driver>(runtime, name);
  io::spawn(driver->keep_time(driver));
  return driver;
}

template <class What>
void Driver::send(What what) {
  if (!is_closed_) runtime_.send({name_, std::move(what)});
}

template <class What>
std::function<void()> Driver::sender_of(What what) {
  return [weak = weak_from_this(), what] {
    if (const auto self = weak.lock()) self->send(what);
  };
}

void Driver::carry_out(effect::Wake& wake) {
  wake_at_ = wake.at;
  wake_moved_.notify();
}

Task<> Driver::keep_time(Self /*self*/) {
  while (!is_closed_) {
    co_await wake_moved_.wait_until(wake_at_);
    if (io::now() < wake_at_) continue;
    wake_at_ = never;
    send(event::Tick{});
  }
}

void Driver::carry_out(effect::Connect& connect) {
  policy_ = connect.policy;
  if (!policy_->discovers) {
    probe_.reset();
    scalers_->set_policy(policy_);
    if (std::ranges::none_of(policy_->shapes, std::bind_front(&policy::Pool::asks_for_size, policy_)))
      open_probe(policy_);
  } else if (discovery_) {
    discovery_->set_policy(policy_);
  } else {
    discovery_ = dynamic_cast<const DiscoveryRecipe&>(*policy_->probe).open(runtime_, policy_);
  }
}

void Driver::open_probe(engine::PoolPolicy sized) {
  probe_ = make_probe(runtime_.context_for(*sized, sender_of(event::Changed{})), sized);
  scalers_->set_sizes(std::move(sized));
}

Task<std::shared_ptr<Probe>> Driver::ready_probe() {
  while (!probe_) {
    const io::Slots::Slot turn = co_await sizing_.wait();
    if (probe_) break;
    const engine::PoolPolicy policy = policy_;
    const Context context = runtime_.context_for(*policy, sender_of(event::Changed{}));
    engine::PoolPolicy sized = co_await with_sizes(context, policy);
    if (policy == policy_) open_probe(std::move(sized));
  }
  co_return probe_;
}

void Driver::carry_out(effect::Disconnect& /*disconnect*/) {
  is_closed_ = true;
  lock_.reset();
  if (discovery_) discovery_->close();
  scalers_->close();
  wake_moved_.notify();
}

void Driver::carry_out(effect::Check& check) { io::spawn(poll(shared_from_this(), check.id, std::nullopt)); }

void Driver::carry_out(effect::Read& read) { io::spawn(poll(shared_from_this(), read.id, read)); }

Task<> Driver::poll(Self /*self*/, engine::CallId id, std::optional<Question> question) {
  std::shared_ptr<Probe> probe;
  Duration spent{};
  event::Polled polled{id, false};
  try {
    probe = co_await ready_probe();
    spent = probe->pacer().spent();
    if (question)
      polled.result = co_await probe->observe(std::move(*question));
    else
      polled.result = co_await probe->changed();
  } catch (const std::exception& error) {
    polled.result = event::Polled::Failed{error.what(), dynamic_cast<const Silence*>(&error) != nullptr};
  }
  if (!probe) co_return send(std::move(polled));
  polled.free_at = probe->pacer().free_at();
  // Routine reads take at most a third of the allowance, so that news is not kept waiting.
  polled.read_every =
      std::max(probe->read_every(), (probe->pacer().spent() - spent) * 3 * Pacer::time_per_load);
  send(std::move(polled));
}

void Driver::carry_out(effect::Call& call) {
  if (call.scaler)
    scalers_->call(std::move(call));
  else if (call.waits_for_turn())
    io::spawn(ask_for_turn(shared_from_this(), std::move(call)));
  else
    io::spawn(call_scheduler(shared_from_this(), std::move(call)));
}

Task<> Driver::ask_for_turn(Self /*self*/, effect::Call call) {
  co_await runtime_.stored();
  send(event::Turn{0, call.id, call.verb, std::move(call.workers)});
}

void Driver::carry_out(effect::Begin& begin) {
  if (begin.call.verb != Verb::reserve)
    scalers_->begin(std::move(begin));
  else if (!begin.call.workers.empty())
    io::spawn(call_scheduler(shared_from_this(), std::move(begin.call)));
}

Task<> Driver::call_scheduler(Self /*self*/, effect::Call call) {
  event::Answered answer{call.id, call.verb, is_upkeep(call.verb) ? Names() : call.workers};
  try {
    if (call.verb >= Verb::prepare_removal)
      co_await remove_cluster(std::move(call));
    else
      co_await call_probe(std::move(call), &answer);
  } catch (const std::exception& error) {
    answer.problem = error.what();
  }
  send(std::move(answer));
}

Task<> Driver::call_probe(effect::Call call, event::Answered* answer) {
  const auto probe = co_await ready_probe();
  if (call.verb == Verb::reserve) {
    co_await probe->reserve(std::move(call.workers));
  } else if (call.verb == Verb::drain || call.verb == Verb::evacuate) {
    answer->refusals = co_await probe->drain(std::move(call.workers));
  } else if (call.verb == Verb::admit || call.verb == Verb::readmit) {
    std::vector<Admission> admissions;
    for (std::size_t i = 0; i < call.workers.size(); ++i)
      admissions.push_back({call.workers[i], call.subjects.empty() ? "" : call.subjects[i].address});
    co_await probe->admit(std::move(admissions));
  } else if (call.verb == Verb::remark) {
    co_await probe->remark(std::move(call.workers), std::move(call.remarks));
  } else if (call.verb == Verb::forget) {
    co_await probe->forget(std::move(call.workers));
  } else {
    answer->workers = co_await probe->keep_up(call.verb, std::move(call.workers));
  }
}

Task<> Driver::remove_cluster(effect::Call call) {
  const auto remover = remover_of(*policy_);
  if (call.verb == Verb::prepare_removal) {
    if (remover) co_await remover->prepare_removal();
    co_return;
  }
  // The read that found the cluster unused must not grow old.
  co_await runtime_.stored(io::now() + 250ms);
  if (remover)
    co_await remover->remove(std::move(call.text));
  else
    co_await run_cleanup_command(runtime_.owner(), policy_);
}

void Driver::carry_out(effect::WarnOwner& warning) {
  if (const auto remover = remover_of(*policy_)) remover->warn_owner(warning);
}

Task<std::shared_ptr<LeaseStore>> Driver::lease_store() {
  if (discovery_) co_return discovery_;
  co_return co_await ready_probe();
}

void Driver::carry_out(effect::ReadLease& /*read*/) { io::spawn(read_lease(shared_from_this())); }

void Driver::carry_out(effect::WriteLease& write) {
  io::spawn(write_lease(shared_from_this(), std::move(write.text)));
}

Task<> Driver::read_lease(Self /*self*/) {
  const std::string subject = join({runtime_.owner(), name_, policy_->probe->identity}, " ");
  if (!lock_ || lock_->subject() != subject) lock_.emplace(subject);
  event::LeaseRead read{lock_->take(sender_of(event::NeighbourLeft{})), lock_->place(), std::nullopt};
  try {
    const auto store = co_await lease_store();
    if (read.neighbour.empty()) read.text = co_await store->read_lease();
  } catch (const std::exception& error) {
    io::log(name_, {Level::debug, "lease_failed", fmt::format("cannot read the lease: {}", error.what())});
  }
  send(std::move(read));
}

Task<> Driver::write_lease(Self /*self*/, std::string text) {
  bool succeeded = false;
  try {
    const auto store = co_await lease_store();
    co_await store->write_lease(std::move(text));
    succeeded = true;
  } catch (const std::exception& error) {
    io::log(name_, {Level::debug, "lease_failed", fmt::format("cannot write the lease: {}", error.what())});
  }
  send(event::LeaseWritten{succeeded});
}

}  // namespace ebb::runtime
