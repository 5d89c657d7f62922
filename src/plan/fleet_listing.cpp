// What the fleet makes of its scalers' lists.
#include <algorithm>
#include <unordered_set>

#include <fmt/core.h>

#include "ebb/model/failure.hpp"
#include "ebb/plan/fleet.hpp"

namespace ebb::plan {
namespace {

constexpr Duration second_list_after = 2s;
constexpr Duration longest_list_lag = 1min;

bool should_be_in_list(const Worker& worker, std::size_t scaler, Instant began) {
  return worker.rules->scaler == scaler && worker.listed && !worker.ended &&
         worker.state < WorkerState::stopping && began >= worker.requested_at;
}

}  // namespace

void Fleet::listed(std::size_t scaler, const std::vector<Listed>& listing, Instant began, Instant now) {
  refuse_if_partial(scaler, listing, began);
  Sight& sight = sights_[scaler];
  if (sight.wanted_at <= began) sight.wanted_at = never;
  // Whether a node is ours to adopt depends on what its scheduler says of it.
  if (!observed_ && picks_nodes()) return;
  sight.known = sight.tried = true;
  sight.rivals.clear();

  std::unordered_set<const Worker*> present;
  for (const auto& entry : listing) {
    Worker* worker = edit(entry.name);
    if (worker == nullptr) worker = adopt_listed(scaler, entry, began, now);
    if (worker == nullptr && naming_.is_rival(entry.name)) sight.rivals.push_back(entry.name);
    if (worker == nullptr || worker->rules->scaler != scaler || worker->state == WorkerState::gone) continue;
    if (tells_of_predecessor(*worker, entry, began)) continue;
    present.insert(worker);
    if (worker->adopted || began >= worker->requested_at) note_listed(*worker, entry, now);
  }
  for (auto& [name, worker] : roster_.edit_all()) {
    if (worker.rules->scaler == scaler && !present.contains(&worker)) note_omitted(worker, began, now);
  }
  std::erase_if(forgotten_at_,
                [&](const auto& entry) { return entry.second + 10 * longest_list_lag < began; });
}

Names Fleet::omitted_from(std::size_t scaler, const std::vector<Listed>& listing, Instant began) const {
  std::unordered_set<std::string_view> names;
  for (const auto& entry : listing) names.insert(entry.name);
  Names omitted;
  for (const auto& [name, worker] : workers()) {
    if (should_be_in_list(worker, scaler, began) && !names.contains(name)) omitted.push_back(name);
  }
  return omitted;
}

// Those that the scheduler has given up too are not counted, so that a true loss of many is believed in the
// end.
void Fleet::refuse_if_partial(std::size_t scaler, const std::vector<Listed>& listing, Instant began) const {
  if (blind()) return;
  const auto counts = [&](const Worker& worker) {
    return should_be_in_list(worker, scaler, began) && worker.joined() && worker.omitted_at == never;
  };
  const auto expected =
      std::ranges::count_if(workers(), [&](const auto& entry) { return counts(entry.second); });
  const auto dropped = std::ranges::count_if(omitted_from(scaler, listing, began),
                                             [&](const std::string& name) { return counts(*find(name)); });
  if (dropped > 1 && 2 * dropped > expected)
    throw Failure("the list leaves out {} of the {} workers that the scheduler has", dropped, expected);
}

// A node's name is used again, and a list that lags tells of the machine that had it before.
bool Fleet::tells_of_predecessor(const Worker& worker, const Listed& entry, Instant began) const {
  if (!entry.ended || naming_.is_used_once(worker.name)) return false;
  const auto forgotten = forgotten_at_.find(worker.name);
  return !worker.listed || (forgotten != forgotten_at_.end() && began < forgotten->second + longest_list_lag);
}

void Fleet::list_failed(std::size_t scaler) {
  sights_[scaler].known = false;
  sights_[scaler].tried = true;
  sights_[scaler].wanted_at = never;
}

Worker* Fleet::adopt_listed(std::size_t scaler, const Listed& entry, Instant began, Instant now) {
  const auto forgotten = forgotten_at_.find(entry.name);
  if (forgotten != forgotten_at_.end() && began < forgotten->second + longest_list_lag) return nullptr;

  const Member* member = find_member(entry.name);
  std::string shape(fixed_shape_of(member));
  if (naming_.owns(entry.name)) {
    shape = naming_.shape_in(entry.name);
    const auto slug = [](const policy::Shape& known) { return Naming::slug(known.name); };
    const auto match = std::ranges::find(policy_->shapes, shape, slug);
    if (match != policy_->shapes.end()) shape = match->name;
  } else if (shape.empty() || member->gate == Gate::fenced) {
    return nullptr;
  }
  const policy::Shape& rules = policy_->shape_or_defaults(shape);
  if (rules.scaler != scaler || (entry.ended && policy_->scalers[scaler]->lists_past_workers)) return nullptr;
  return &adopt({.name = entry.name,
                 .shape = shape,
                 .version = entry.version.value_or(rules.version),
                 .state = entry.stopping ? WorkerState::stopping : WorkerState::starting,
                 .started_by_us = naming_.owns(entry.name)},
                now);
}

void Fleet::note_listed(Worker& worker, const Listed& entry, Instant now) {
  if (worker.ended || entry.provisional) return;
  worker.omitted_at = worker.omitted_again_at = never;
  worker.lost = false;
  if (!entry.ended) worker.unseen_since = never;
  if (!entry.vanished) worker.space = entry.space;
  if (!std::exchange(worker.listed, true)) record(worker, now);
  worker.remark = entry.remark;
  worker.stalled = !entry.problem.empty();
  if (worker.has_never_joined() && !entry.ended && entry.queued != (worker.phase == Phase::queued)) {
    worker.phase = entry.queued ? Phase::queued : Phase::boot;
    worker.requested_at = now;  // its boot_timeout and its age count from here
    record(worker, now);
  }
  if (!entry.must_leave.empty() && worker.must_leave.empty()) {
    worker.must_leave = entry.must_leave;
    record(worker, now);
  }
  if (entry.ended) {
    worker.ended = true;
    worker.vanished = entry.vanished;
    worker.omitted_at = now;
    lose(worker, entry.problem, entry.failed, now);
  } else if (!entry.problem.empty() && entry.problem != worker.problem && worker.in_service()) {
    tell(Level::warning, "problem", worker, fmt::format("{}: {}", worker.name, entry.problem));
  }
  if (worker.in_service() && !entry.problem.empty()) worker.problem = entry.problem;
}

void Fleet::note_omitted(Worker& worker, Instant began, Instant now) {
  const bool should_be_listed =
      worker.listed || began >= worker.requested_at + worker.rules->scale_up.boot_timeout;
  const bool on_its_way = worker.state == WorkerState::stopping || worker.state == WorkerState::gone;
  if (!should_be_listed || on_its_way || worker.launching || worker.lost || began < worker.requested_at)
    return;

  worker.omitted_at = std::min(worker.omitted_at, now);
  if (policy_->scalers[worker.rules->scaler]->list_is_exact) {
    worker.omitted_again_at = worker.omitted_at;
    end_if_vanished(worker, now);
    return;
  }
  const Instant second_list = worker.omitted_at + second_list_after;
  if (began < second_list) {
    want_list(worker, second_list);
  } else if (worker.omitted_again_at == never) {
    // A live worker must have had the time to make itself heard.
    worker.omitted_again_at = std::max(now, worker.omitted_at + observation_.heartbeat);
  }
}

// An exact list's omission needs no drain, once the scheduler has the worker no more.
void Fleet::end_if_vanished(Worker& worker, Instant now) {
  if (worker.ended || worker.omitted_again_at == never ||
      !policy_->scalers[worker.rules->scaler]->list_is_exact)
    return;
  if (blind() || worker.joined()) return;
  worker.ended = worker.vanished = true;
  if (!worker.lost) lose(worker, "it no longer exists", false, now);
}

void Fleet::want_list(const Worker& worker, Instant at) {
  Instant& wanted_at = sights_[worker.rules->scaler].wanted_at;
  wanted_at = std::min(wanted_at, at);
}

}  // namespace ebb::plan
