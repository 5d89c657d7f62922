#include "scaler_calls.hpp"

#include <unordered_set>

namespace ebb::runtime {
namespace {

namespace effect = engine::effect;
namespace event = engine::event;

// Calls that hang are ended only once a list has succeeded, so in the end that goes ahead beside them.
constexpr Duration longest_wait_of_a_list = 30s;

Duration spacing_of(const effect::Call& call) {
  if (!call.shape || call.verb == Verb::resume_start) return 0s;
  return call.verb == Verb::stop ? call.shape->scale_down.spacing : call.shape->scale_up.spacing;
}

Task<> hold(io::Slots::Slot /*slot*/, Duration time) { co_await io::sleep_for(time); }

effect::Call part_for(const effect::Call& call, std::size_t index) {
  return {call.id,    call.verb, {call.workers[index]}, {call.subjects[index]}, call.scaler,
          call.shape, call.text};
}

}  // namespace

template <class What>
void ScalerCalls::send(What what) {
  if (policy_) runtime_.send({pool_, std::move(what)});
}

void ScalerCalls::set_policy(engine::PoolPolicy policy) {
  policy_ = std::move(policy);
  scalers_.clear();
  for (const auto& settings : policy_->scalers) scaler_for(settings);
}

void ScalerCalls::close() {
  policy_.reset();
  scalers_.clear();
  turns_.clear();
  checks_.clear();
}

std::shared_ptr<Scaler> ScalerCalls::scaler_for(const engine::ScalerPolicy& settings) {
  if (!policy_) throw Failure("the pool is closed");
  if (const auto known = scalers_.find(settings); known != scalers_.end()) return known->second;
  const auto changed = [weak = weak_from_this(), which = settings.get()] {
    if (const auto self = weak.lock()) self->send(event::Changed{which});
  };
  auto scaler = make_scaler(runtime_.context_for(*policy_, changed), *settings);
  return scalers_[settings] = std::move(scaler);
}

io::Slots& ScalerCalls::slots_for(const policy::ScalerSettings& settings) {
  io::Slots& slots = slots_[settings.identity];
  slots.resize(settings.at_once);
  return slots;
}

Batch ScalerCalls::batch_of(const Call& call) const {
  Batch batch{call.workers, call.shape, call.subjects.at(0).size, call.text, call.together};
  const policy::Shape* sized =
      sized_ && call.shape->lacks_size() ? sized_->find_shape(call.shape->name) : nullptr;
  if (sized == nullptr) return batch;
  batch.shape = {sized_, sized};
  batch.size = sized->size;
  return batch;
}

void ScalerCalls::list(effect::List list) { io::spawn(run_list(shared_from_this(), std::move(list))); }

Task<> ScalerCalls::run_list(Self /*self*/, effect::List list) {
  const io::Slots::Slot slot =
      co_await slots_for(*list.scaler).wait(of_list, io::now() + longest_wait_of_a_list);
  event::Listing listing{list.id, {}};
  try {
    const auto scaler = scaler_for(list.scaler);
    listing.listed = co_await scaler->list();
    listing.tariffs = scaler->tariffs();
    std::unordered_set<std::string_view> names;
    for (const auto& entry : listing.listed) names.insert(entry.name);
    std::erase_if(list.expected, [&](const std::string& name) { return names.contains(name); });
    for (auto& name : list.expected) {
      const bool has_ended = co_await scaler->has_ended(name);
      if (has_ended)
        listing.listed.push_back(
            {.name = std::move(name), .ended = true, .vanished = true, .problem = "it no longer exists"});
    }
  } catch (const std::exception& error) {
    listing.problem = error.what();
  }
  send(std::move(listing));
}

void ScalerCalls::call(Call call) {
  call.subjects.clear();  // the turn brings them up to date
  if (call.verb == Verb::start)
    io::spawn(queue_once_stored(shared_from_this(), std::move(call)));
  else if (call.waits_for_turn())
    queue(call, call.workers);
  else
    io::spawn(run_other(shared_from_this(), std::move(call), nullptr));
}

Task<> ScalerCalls::queue_once_stored(Self /*self*/, Call call) {
  co_await runtime_.stored();
  queue(call, call.workers);
}

void ScalerCalls::queue(const Call& call, const Names& workers) {
  std::size_t size = 1;
  try {
    size = scaler_for(call.scaler)->batch_size(call.verb);
  } catch (const Failure&) {
    size = workers.size();  // the call will fail in the same way
  }
  const bool is_spaced = spacing_of(call) > 0s;
  if (is_spaced) size = 1;
  io::Slots& slots = slots_for(*call.scaler);
  for (std::size_t first = 0; first < workers.size(); first += size) {
    const auto part = std::span(workers).subspan(first, std::min(size, workers.size() - first));
    event::Turn turn{++last_ticket_, call.id, call.verb, Names(part.begin(), part.end())};
    const auto is_starting = [&](const std::string& name) { return starts_.contains(name); };
    if (call.verb == Verb::stop) {
      for (const auto& name : part) checks_.erase(name);
    }
    if (call.verb == Verb::stop && std::ranges::any_of(part, is_starting)) {
      io::spawn(queue_after_start(
          shared_from_this(), {.id = call.id, .verb = call.verb, .scaler = call.scaler, .shape = call.shape},
          std::move(turn.workers)));
      continue;
    }
    if (is_spaced) {
      io::spawn(await_turn_apart(shared_from_this(), call.scaler, std::move(turn)));
      continue;
    }
    slots.take(call.verb == Verb::stop ? of_stop : of_start,
               [weak = weak_from_this(), turn = std::move(turn)](io::Slots::Slot slot) {
                 if (const auto self = weak.lock()) self->offer_turn(turn, {std::move(slot), nullptr});
               });
  }
}

void ScalerCalls::offer_turn(event::Turn turn, Room room) {
  if (!policy_) return;
  turns_[turn.ticket] = std::move(room);
  send(std::move(turn));
}

Task<> ScalerCalls::await_turn_apart(Self /*self*/, engine::ScalerPolicy scaler, event::Turn turn) {
  io::Slots::Slot spacer = co_await spacers_[turn.verb].wait();
  io::Slots::Slot slot = co_await slots_for(*scaler).wait(turn.verb == Verb::stop ? of_stop : of_start);
  offer_turn(std::move(turn), {std::move(slot), std::move(spacer)});
}

// It takes no slot meanwhile, since starts that hang may have them all.
Task<> ScalerCalls::queue_after_start(Self /*self*/, Call call, Names workers) {
  event::Answered failure{call.id, call.verb, workers};
  try {
    for (const auto& name : workers) {
      if (!starts_.contains(name)) continue;
      const std::shared_ptr<RunningStart> start = starts_.at(name);
      co_await start->scaler->abandon_start(workers);
      while (!start->has_returned) co_await start->returned.wait_until(never);
    }
    queue(call, workers);
  } catch (const std::exception& error) {
    failure.problem = error.what();
    send(std::move(failure));
  }
}

void ScalerCalls::begin(effect::Begin begin) {
  auto [slot, spacer] = std::move(turns_.extract(begin.ticket).mapped());
  if (begin.call.workers.empty()) return;
  if (spacer) io::spawn(hold(std::move(spacer), spacing_of(begin.call)));
  if (begin.call.verb == Verb::stop)
    io::spawn(run_other(shared_from_this(), std::move(begin.call), std::move(slot)));
  else
    io::spawn(run_start(shared_from_this(), std::move(begin.call), std::move(slot)));
}

Task<> ScalerCalls::run_start(Self self, Call call, io::Slots::Slot slot) {
  const auto start = std::make_shared<RunningStart>();
  std::vector<StartResult> results;
  try {
    start->scaler = scaler_for(call.scaler);
    for (const auto& name : call.workers) starts_[name] = start;
    auto launch = call.verb == Verb::start ? start->scaler->start(batch_of(call))
                                           : start->scaler->resume_start(batch_of(call));
    results = co_await std::move(launch);
  } catch (const std::exception& error) {
    results = same_result(call.workers, StartResult::Outcome::failed, error.what());
  }
  slot.reset();
  for (const auto& name : call.workers) starts_.erase(name);
  start->has_returned = true;
  start->returned.notify_all();

  event::Launched launched{call.id, {}};
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (call.scaler->checks_readiness && results[i].outcome == StartResult::Outcome::accepted) {
      checks_[results[i].name] = call.id;
      io::spawn(await_readiness(self, part_for(call, i), std::move(results[i])));
    } else {
      launched.results.push_back(std::move(results[i]));
    }
  }
  send(std::move(launched));
}

// It gives up just before the engine would, so that the journal has the check's own words.
Task<> ScalerCalls::await_readiness(Self /*self*/, Call call, StartResult result) {
  const Instant deadline =
      call.subjects.at(0).boot_deadline - std::min<Duration>(call.shape->scale_up.boot_timeout / 10, 2s);
  const auto goes_on = [&] {
    return checks_.contains(result.name) && checks_[result.name] == call.id && io::now() < deadline;
  };
  std::string problem = "its check of readiness had no time to run";
  for (Duration pause = 100ms; goes_on(); pause = std::min<Duration>(2 * pause, 5s)) {
    try {
      const io::Slots::Slot slot = co_await slots_for(*call.scaler).wait(of_readiness, deadline);
      if (!goes_on()) break;
      const auto scaler = scaler_for(call.scaler);
      problem = co_await scaler->check_ready(batch_of(call), result.address, deadline - io::now());
    } catch (const std::exception& error) {
      problem = error.what();
    }
    if (problem.empty()) break;
    co_await io::sleep_until(std::min(io::now() + pause, deadline));
  }
  if (checks_.contains(result.name) && checks_[result.name] == call.id) checks_.erase(result.name);
  if (!problem.empty()) result = {result.name, StartResult::Outcome::failed, problem};
  send(event::Launched{call.id, {std::move(result)}});
}

Task<> ScalerCalls::run_other(Self /*self*/, Call call, io::Slots::Slot slot) {
  event::Answered answer{call.id, call.verb, call.workers};
  try {
    const auto scaler = scaler_for(call.scaler);
    if (call.verb == Verb::stop)
      co_await scaler->stop(batch_of(call));
    else
      co_await scaler->protect();
  } catch (const PartlyStopped& failure) {
    std::erase_if(call.workers, [&](const std::string& name) { return contains(failure.left, name); });
    send(event::Answered{call.id, call.verb, std::move(call.workers)});
    answer.workers = failure.left;
    answer.problem = failure.what();
  } catch (const std::exception& error) {
    answer.problem = error.what();
  }
  slot.reset();
  send(std::move(answer));
}

}  // namespace ebb::runtime
