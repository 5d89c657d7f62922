// The fleet's own bookkeeping: adding workers, moving them between states, and counting failures.
#include "ebb/plan/fleet.hpp"

#include <fmt/core.h>

#include "ebb/model/units.hpp"

namespace ebb::plan {

Fleet::Fleet(std::string_view owner, std::shared_ptr<const policy::Pool> policy, std::uint64_t seed)
    : naming_(owner, policy->name), random_(seed) {
  set_policy(std::move(policy));
}

void Fleet::set_policy(std::shared_ptr<const policy::Pool> policy) {
  std::vector<Sight> sights;
  for (const auto& scaler : policy->scalers) {
    Sight& sight = sights.emplace_back();
    sight.known = !scaler->list_every;
    for (std::size_t i = 0; i < sights_.size(); ++i) {
      if (policy_->scalers[i]->definition == scaler->definition) sight = sights_[i];
    }
  }
  sights_ = std::move(sights);
  // The admin may just have mended what made starts fail.
  health_.clear();
  nodes_.clear();
  if (!policy->cleanup) usage_.set_cleaned_up(false);
  policy_ = std::move(policy);
  for (auto& [name, worker] : roster_.edit_all()) worker.rules = &policy_->shape_or_defaults(worker.shape);
}

void Fleet::restore(const WorkerRecord& record, Phase phase, Instant last_alive, Instant now) {
  Worker& worker = add(record, now);
  worker.phase = phase;
  worker.unseen_since = std::clamp(last_alive, std::min(record.requested_at + 1ms, now), now);
  // Its start may have succeeded meanwhile, and its `ready` check has yet to run.
  if (picks_nodes()) worker.unwatched_boot = now - worker.unseen_since;
  worker.stop_reason = record.must_leave.empty() ? "idle" : record.must_leave;
}

void Fleet::dismiss(std::string_view name, const std::string& reason, Instant now) {
  Worker& worker = known(name);
  worker.must_leave = reason;
  worker.source = policy_->probe->identity;  // the admin's word that it serves no other scheduler
  record(worker, now);
}

void Fleet::retry(std::string_view name) {
  nodes_.erase(std::string(name));
  if (Worker* worker = edit(name)) {
    worker->retry.until = long_ago;
    worker->refusals = {};
  }
}

void Fleet::retry() {
  health_.clear();
  waiting_.judge_afresh();
  nodes_.clear();
  search_ = {};
  for (auto& [verb, upkeep] : upkeep_) upkeep.retry = {};
  for (const auto& [name, worker] : workers()) retry(name);
}

Worker& Fleet::known(std::string_view name) {
  Worker* worker = edit(name);
  if (worker == nullptr) throw std::logic_error(fmt::format("{} is not in the fleet", name));
  return *worker;
}

const Forecast& Fleet::forecast(std::string_view shape) const {
  static const Forecast untaught;
  const auto found = forecasts_.find(shape);
  return found == forecasts_.end() ? untaught : found->second;
}

const ShapeHealth& Fleet::health(std::string_view shape) const {
  static const ShapeHealth untried;
  const auto found = health_.find(shape);
  return found == health_.end() ? untried : found->second;
}

Worker& Fleet::add(WorkerRecord record, Instant now) {
  Worker& worker = roster_.add(record.name);
  static_cast<WorkerRecord&>(worker) = std::move(record);
  worker.rules = &policy_->shape_or_defaults(worker.shape);

  worker.serial = ++serial_;
  worker.minimum = worker.rules->min_billed;
  worker.settled_at = now;
  if (worker.scaler.empty()) worker.scaler = policy_->scalers[worker.rules->scaler]->identity;
  if (worker.source.empty()) worker.source = policy_->probe->identity;
  if (const Member* member = find_member(worker.name)) {
    worker.member = std::make_unique<Member>(*member);
    std::erase(others_, member);
  }
  return worker;
}

Worker& Fleet::adopt(WorkerRecord record, Instant now) {
  record.requested_at = now;
  record.launch = Launch::unknown;
  Worker& worker = add(std::move(record), now);
  worker.adopted = true;
  worker.stop_reason = "it was on its way out when ebb last ran";
  this->record(worker, now, true);
  tell(Level::info, "adopt", worker, fmt::format("adopting {}, which was running already", worker.name));
  return worker;
}

void Fleet::move(Worker& worker, WorkerState state, Instant now) {
  if (!may_move(worker.state, state)) {
    throw std::logic_error(
        fmt::format("{} cannot go from {} to {}", worker.name, name_of(worker.state), name_of(state)));
  }
  worker.state = state;
  if (state == WorkerState::gone && worker.lost) {
    record(worker, std::min({worker.omitted_at, worker.unseen_since, now}),
           !worker.ended || worker.unseen_since != never || worker.vanished);
  } else {
    record(worker, now);
  }
}

void Fleet::record(const Worker& worker, Instant at, bool estimated) {
  if (!muted_) changes_.push_back({static_cast<const WorkerRecord&>(worker), worker.phase, at, estimated});
}

void Fleet::tell(Level level, std::string event, const Worker& worker, std::string_view message) {
  if (!muted_)
    events_.push_back({level, std::move(event), std::string(message), worker.shape, {worker.name}});
}

void Fleet::tell_failure(const Worker& worker, std::string event, const std::string& what,
                         std::optional<Duration> pause) {
  health_[worker.shape].problem = what;
  const std::string consequence =
      pause ? fmt::format("; starting no {} for {}", worker.shape, format_duration(*pause)) : "";
  tell(Level::warning, std::move(event), worker, fmt::format("{} {}{}", worker.name, what, consequence));
}

void Fleet::lose(Worker& worker, const std::string& why, bool by_own_fault, Instant now) {
  worker.lost = true;
  if (!worker.in_service() || !worker.must_leave.empty()) return;
  if (worker.has_never_joined()) {
    fail_start(worker, why, now);
    return;
  }
  std::optional<Duration> pause;
  if (by_own_fault)
    pause = health_[worker.shape].died(worker.requested_at, now, worker.rules->scale_up.retry);
  tell_failure(worker, "lost", "is lost: " + why, pause);
}

}  // namespace ebb::plan
