// What the fleet makes of its scheduler's answers.
#include <fmt/core.h>

#include "ebb/model/units.hpp"
#include "ebb/plan/fleet.hpp"

namespace ebb::plan {

void Fleet::observe(Observation observation) {
  const Duration blind = observed_ && read_failed_ ? observation.ended - observation_.ended : 0s;
  observation_ = std::move(observation);
  read_failed_ = false;
  if (!std::exchange(observed_, true)) {
    for (auto& sight : sights_) {
      if (!sight.known) sight.wanted_at = observation_.ended;
    }
  }
  waiting_.update(observation_, blind);
  sort_members();
  if (picks_nodes()) follow_wishes(blind);
  for (Worker* worker : roster_.awake()) {
    if (worker == nullptr || worker->state == WorkerState::gone) continue;
    follow_omissions(*worker);
    if (worker->has_never_joined()) worker->unwatched_boot += blind;
    // A job may have landed on a node just as its boot was called off.
    const bool must_boot = worker->state == WorkerState::draining && worker->member != nullptr &&
                           worker->member->awaited && !worker->joined();
    if (worker->state == WorkerState::starting || must_boot) follow_boot(*worker);
    follow_work(*worker, blind);
    if (observation_.drain_removes()) follow_gate(*worker);
    if (picks_nodes()) follow_power(*worker);
  }
  if (observation_.unseen_work) credit_unseen_work();
  usage_.observed(observation_.usage, is_stuck(), observation_.began, observation_.ended);
}

void Fleet::observe_failed(Instant now, bool silent) {
  read_failed_ = true;
  usage_.failed(silent, now);
}

// Whether nothing that ebb could start is going to run the waiting work.
bool Fleet::is_stuck() const {
  for (std::size_t i = 0; i < observation_.demand.size() && !policy_->shapes.empty(); ++i) {
    if (waiting_[i].stuck < waiting_[i].count) return false;
  }
  return true;
}

const Member* Fleet::find_member(std::string_view name) const {
  const auto found = members_.find(name);
  return found == members_.end() ? nullptr : found->second;
}

std::string_view Fleet::fixed_shape_of(const Member* member) const {
  if (member == nullptr || !member->kind || !picks_nodes()) return {};
  return observation_.kinds[*member->kind].shape;
}

void Fleet::sort_members() {
  members_.clear();
  others_.clear();
  if (!observation_.changes_only) {
    for (auto& [name, worker] : roster_.edit_all()) worker.member.reset();
  }

  std::map<std::string, Instant, std::less<>> strangers;
  std::vector<const Member*> others;
  stranger_working_since_ = long_ago;
  for (const auto& member : observation_.members) {
    if (Worker* worker = edit(member.name)) {
      if (!worker->member) worker->member = std::make_unique<Member>();
      *worker->member = member;
      continue;
    }
    members_.emplace(member.name, &member);
    const auto forgotten = forgotten_at_.find(member.name);
    const bool out_of_date = forgotten != forgotten_at_.end() && observation_.began < forgotten->second;
    if (!picks_nodes() && (out_of_date || naming_.owns(member.name))) continue;
    const bool has_machine = member.marked || (member.power == Power::on && member.gate != Gate::fenced);
    if (!fixed_shape_of(&member).empty() && has_machine) {
      if (out_of_date) continue;
      adopt_member(member);
      continue;
    }
    others.push_back(&member);
    if (member.gate != Gate::none || naming_.is_rival(member.name)) continue;
    const auto known = strangers_.find(member.name);
    const Instant since = strangers[member.name] =
        known == strangers_.end() ? observation_.ended : known->second;
    if (member.busy || member.holds_results)
      stranger_working_since_ = std::max(stranger_working_since_, since);
  }
  strangers_ = std::move(strangers);
  others_ = std::move(others);
}

void Fleet::adopt_member(const Member& member) {
  const std::string shape(fixed_shape_of(&member));
  adopt({.name = member.name,
         .shape = shape,
         .version = policy_->shape_or_defaults(shape).version,
         .state = member.gate == Gate::drained ? WorkerState::draining : WorkerState::starting,
         .started_by_us = member.marked},
        observation_.ended);
}

void Fleet::follow_omissions(Worker& worker) {
  end_if_vanished(worker, observation_.ended);
  if (worker.ended || worker.omitted_again_at == never) return;
  const bool heard = worker.member != nullptr && worker.member->heard_at > worker.omitted_at;
  if (!heard && !worker.has_work()) {
    if (!worker.lost && observation_.began >= worker.omitted_again_at)
      lose(worker, "its scaler no longer lists it", false, observation_.ended);
    return;
  }
  // With work on it, only the scheduler's own time-out can tell a vanished machine from a list's mistake.
  if (worker.problem.empty()) {
    worker.problem = fmt::format("its scaler does not list it, yet its scheduler {}",
                                 heard ? "hears from it" : "shows work on it");
    tell(Level::warning, "unlisted", worker, fmt::format("keeping {}: {}", worker.name, worker.problem));
  }
  if (heard) worker.omitted_at = worker.omitted_again_at = never;
  worker.lost = false;
}

void Fleet::note_joined(Worker& worker) {
  const Instant now = observation_.ended;
  if (std::exchange(worker.phase, Phase::idle) == Phase::queued) worker.requested_at = now;
  worker.remark.clear();
  if (worker.launch != Launch::failed && !worker.lost) worker.problem.clear();
  move(worker, WorkerState::ready, now);
  if (worker.adopted) return;
  if (worker.gate() == Gate::fenced && !worker.was_fenced && worker.member->exemption == Exemption::none) {
    blame(worker, "came up drained: " + worker.member->note, now, StartResult::Outcome::failed);
    return;
  }
  if (!worker.start_failed && nodes_.contains(worker.name)) nodes_[worker.name].quarantine = {};
  const bool recovered = worker.must_leave.empty() && health_[worker.shape].joined(worker.requested_at);
  // How long it took is not known for one that booted while ebb was down.
  if (worker.rules->scale_down.wait_weight && worker.launch_was_seen)
    forecasts_[worker.shape].booted(now - worker.requested_at);
  if (muted_) return;
  tell(Level::info, "ready", worker,
       fmt::format("{} is ready after {}{}", worker.name, format_duration(now - worker.requested_at),
                   recovered ? ", so starts of " + worker.shape + " work again" : ""));
}

void Fleet::follow_boot(Worker& worker) {
  const Instant now = observation_.ended;
  const Duration boot_timeout = worker.rules->scale_up.boot_timeout;
  if (worker.joined() && !worker.member->starting && worker.gate() != Gate::drained) {
    note_joined(worker);
    return;
  }
  // A node that is to leave must still come up for the job that it has been given.
  const bool must_join = worker.must_leave.empty() || (picks_nodes() && !worker.start_failed);
  if (must_join && worker.member != nullptr && worker.member->rejected) {
    fail_start(worker, "its scheduler rejects it: " + worker.member->note, now);
    return;
  }
  const bool has_time = worker.launch == Launch::accepted &&
                        (worker.joined() || (worker.phase == Phase::queued && worker.listed));
  if (must_join && !has_time && observation_.began >= worker.boot_deadline()) {
    std::string why = fmt::format("{} within its boot_timeout of {}",
                                  worker.launching ? "its start did not finish" : "it did not join",
                                  format_duration(boot_timeout));
    if (!worker.problem.empty()) why += fmt::format(" ({})", worker.problem);
    fail_start(worker, why, now);
  }
}

void Fleet::follow_work(Worker& worker, Duration blind) {
  const Instant now = observation_.ended;
  // No timer runs while the scheduler cannot be seen.
  for (Instant* timer : {&worker.idle_since, &worker.absent_since}) {
    if (*timer != never) *timer = std::min(*timer + blind, now);
  }
  // A node is given its job before it boots.
  const bool works = worker.has_work() && (!picks_nodes() || (worker.joined() && !worker.member->starting));
  if (worker.has_never_joined() && !works && worker.state != WorkerState::ready) return;

  if (worker.joined()) {
    worker.absent_since = never;
    if (worker.source != policy_->probe->identity) {
      worker.source = policy_->probe->identity;
      record(worker, now);
    }
  } else if (worker.absent_since == never && worker.state == WorkerState::ready) {
    worker.absent_since = now;
    worker.absent_after_outage = blind > 0s && worker.member == nullptr;
    want_list(worker, now);
  }
  const bool fenced = worker.gate() == Gate::fenced;
  if (std::exchange(worker.was_fenced, fenced) != fenced) worker.idle_since = never;
  worker.idle_since = worker.busy() ? never : std::min(worker.idle_since, now);
  if (worker.refusal && worker.refusal->cause == DrainRefusal::Cause::results && !worker.holds_results()) {
    worker.refusal.reset();
    worker.refusals = {};
  }
  const Phase phase = worker.busy() ? Phase::busy : Phase::idle;
  if (std::exchange(worker.phase, phase) != phase) record(worker, now);
}

// A user, or the worker itself, may begin a retirement. ebb completes that.
void Fleet::follow_gate(Worker& worker) {
  if (!worker.in_service() || worker.calling || observation_.began < worker.settled_at) return;
  if (worker.gate() == Gate::open) worker.drained = false;
  if (worker.gate() != Gate::drained || worker.drained || !worker.must_leave.empty()) return;
  worker.must_leave = "its scheduler is retiring it";
  record(worker, observation_.ended);
}

void Fleet::follow_power(Worker& worker) {
  if (!worker.in_service() || !worker.must_leave.empty() || worker.member == nullptr || worker.launching ||
      observation_.began < worker.settled_at)
    return;
  if (worker.gate() != Gate::closing && worker.gate() != Gate::drained && !worker.is_powered_down()) return;
  worker.must_leave = "its scheduler was told to power it down";
  record(worker, observation_.ended);
}

// Tasks too short to be seen keep one worker alive: which one ran them cannot be known.
void Fleet::credit_unseen_work() {
  Worker* latest = nullptr;
  for (auto& [name, worker] : roster_.edit_all()) {
    if (worker.state != WorkerState::ready || !worker.joined()) continue;
    if (latest == nullptr || worker.idle_since > latest->idle_since) latest = &worker;
  }
  if (latest != nullptr && !latest->busy()) latest->idle_since = observation_.ended;
}

}  // namespace ebb::plan
