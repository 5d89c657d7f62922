// How a pool carries out a plan's actions, and reports their outcome to the fleet.
#include <algorithm>

#include "ebb/pool/meters.hpp"
#include "ebb/pool/pool.hpp"

namespace ebb::pool {

void Pool::carry_out(const Action& action) {
  switch (action.verb) {
    case Verb::keep:
      break;
    case Verb::start:
      site_.meters->note_start(policy_->name, action);
      io::spawn(start(shared_from_this(), action));
      break;
    case Verb::resume_start:
    case Verb::stop:
      call_scaler(action);
      break;
    default:
      io::spawn(is_upkeep(action.verb) ? keep_up(shared_from_this(), action)
                                       : tell_probe(shared_from_this(), action));
  }
}

void Pool::evacuate(Names members) {
  if (!site_.dry_run && hold_ != plan::Hold::paused && !std::exchange(evacuating_, true))
    io::spawn(move_results(shared_from_this(), std::move(members)));
}

// No plan follows another's worker, so one that has not left after one drain goes back to work.
Task<> Pool::move_results(Self /*self*/, Names members) {
  const auto probe = probe_;
  std::vector<Admission> admissions;
  for (const Member* member : fleet_.others()) {
    if (member->gate != Gate::fenced && contains(members, member->name))
      admissions.push_back({member->name, ""});
  }
  try {
    co_await probe->drain(std::move(members));
  } catch (const std::exception& error) {
    io::log(policy_->name, {Level::debug, "call_failed",
                            fmt::format("cannot move results off a cordoned node: {}", error.what())});
  }
  io::Fault fault(policy_->name, "call_failed");
  while (!closed_) {
    try {
      co_await probe->admit(admissions);
      fault.clear("the workers on the cordoned node take tasks again");
      break;
    } catch (const std::exception& error) {
      fault.raise(fmt::format("cannot put a worker on a cordoned node back to work: {}; will keep trying",
                              error.what()));
    }
    co_await io::sleep_for(5s);
  }
  evacuating_ = false;
}

Batch Pool::batch_of(const std::string& shape, Names names) const {
  std::shared_ptr<const policy::Shape> rules(policy_, policy_->find_shape(shape));
  if (!rules) {
    auto removed = std::make_shared<policy::Shape>(policy_->defaults);
    removed->name = shape;
    rules = std::move(removed);
  }
  const Observation& observation = fleet_.observation();
  Resources size = rules->size;
  const plan::Worker* first = fleet_.find(names.at(0));
  if (!rules->nodes.empty() && first != nullptr && first->member != nullptr && first->member->kind) {
    size = observation.kinds[*first->member->kind].size;
  }
  return {std::move(names), std::move(rules), std::move(size), observation.scheduler_address,
          first != nullptr ? first->requested_at + first->unwatched_boot : never};
}

void Pool::call_scaler(const Action& action) {
  const auto& scaler = supplies_[policy_->shape_or_defaults(action.shape).scaler]->scaler;
  const auto size = static_cast<std::ptrdiff_t>(scaler->batch_size(action.verb));
  for (auto first = action.workers.begin(); first != action.workers.end();) {
    const auto last = first + std::min(size, action.workers.end() - first);
    Batch batch = batch_of(action.shape, Names(first, last));
    first = last;
    io::spawn(action.verb == Verb::stop ? stop(shared_from_this(), scaler, std::move(batch))
                                        : launch(shared_from_this(), action.verb, scaler, std::move(batch)));
  }
}

Task<> Pool::start(Self /*self*/, Action action) {
  std::string problem;
  try {
    const auto probe = probe_;
    co_await probe->reserve(action.workers);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  // A worker that was cancelled meanwhile must not start after its stop.
  std::erase_if(action.workers, [&](const std::string& name) {
    const bool wanted = fleet_.find(name)->in_service();
    if (wanted && problem.empty()) return false;
    fleet_.launched({name, wanted ? StartResult::Outcome::failed : StartResult::Outcome::unknown, problem},
                    io::now());
    return true;
  });
  call_scaler(action);
  wake();
}

Task<> Pool::launch(Self /*self*/, Verb verb, std::shared_ptr<Scaler> scaler, Batch batch) {
  std::vector<StartResult> results;
  try {
    auto call = verb == Verb::start ? scaler->start(batch) : scaler->resume_start(batch);
    results = co_await std::move(call);
  } catch (const std::exception& error) {
    results = same_result(batch.names, StartResult::Outcome::failed, error.what());
  }
  for (const auto& result : results) fleet_.launched(result, io::now());
  publish();
  wake();
}

Task<> Pool::stop(Self /*self*/, std::shared_ptr<Scaler> scaler, Batch batch) {
  std::optional<std::string> problem;
  try {
    co_await scaler->stop(batch);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  settle(Verb::stop, batch.names, problem);
}

Task<> Pool::keep_up(Self /*self*/, Action action) {
  const auto probe = probe_;
  try {
    const Names kept = co_await probe->keep_up(action.verb, action.workers);
    fleet_.upkeep_succeeded(action.verb, kept, io::now());
  } catch (const std::exception& error) {
    site_.meters->note_failure(policy_->name, "call");
    fleet_.upkeep_failed(action.verb, error.what(), io::now());
  }
  wake();
  want_read();
}

Task<> Pool::tell_probe(Self /*self*/, Action action) {
  std::optional<std::string> problem;
  try {
    const DrainRefusals refusals = co_await call_probe(probe_, action);
    for (const auto& refusal : refusals) {
      if (std::erase(action.workers, refusal.name) > 0) fleet_.drain_refused(refusal, io::now());
    }
  } catch (const std::exception& error) {
    problem = error.what();
  }
  settle(action.verb, action.workers, problem);
  want_read();
}

Task<DrainRefusals> Pool::call_probe(std::shared_ptr<Probe> probe, Action action) {
  if (action.verb == Verb::drain) co_return co_await probe->drain(action.workers);
  if (action.verb == Verb::forget) co_await probe->forget(action.workers);
  if (action.verb == Verb::admit) {
    std::vector<Admission> admissions;
    for (const auto& name : action.workers) admissions.push_back({name, fleet_.find(name)->address});
    co_await probe->admit(std::move(admissions));
  }
  co_return DrainRefusals();
}

void Pool::settle(Verb verb, const Names& names, const std::optional<std::string>& problem) {
  if (problem) site_.meters->note_failure(policy_->name, verb == Verb::stop ? "stop" : "call");
  for (const auto& name : names) {
    if (problem) {
      fleet_.failed(verb, name, *problem, io::now());
    } else {
      fleet_.succeeded(verb, name, io::now());
    }
  }
  wake();
}

}  // namespace ebb::pool
