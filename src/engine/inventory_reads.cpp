// What a read of the scheduler changes in the fleet.
#include <fmt/core.h>

#include "ebb/model/units.hpp"
#include "fleet.hpp"

namespace ebb::engine {
namespace {

using plan::Cause;

// Enough for a worker to restart, or for a controller to hear from its nodes again.
constexpr Duration longest_absence = 2min;
// A worker does not follow its scheduler through a restart, though its machine may start it again.
constexpr Duration longest_absence_after_outage = 30s;
// Schedulers tell some times only in whole seconds.
constexpr Duration clock_error = 2s;
// A node that is up again this soon after its stop has probably never been off.
constexpr Duration longest_return = 1min;

void take_member(Worker& worker, const Member& member) {
  const bool changes_hands = (worker.gate() == Gate::fenced) != (member.gate == Gate::fenced);
  if (changes_hands && worker.is<Ready>()) *worker.idle_timer() = never;
  if (!worker.member) worker.member = std::make_unique<Member>();
  *worker.member = member;
}

void adopt_node(Fleet& fleet, const Member& node, const Departed* departed) {
  const policy::Shape& shape = fleet.policy->shape_or_defaults(fleet.shape_of_node(&node));
  const bool has_returned = departed != nullptr && node.joined && !node.marked &&
                            !fleet.policy->probe->own_scaler &&
                            fleet.out.now() < departed->at + longest_return && node.booted_at < departed->at;
  Provider& provider = has_returned ? fleet.provider_for(departed->scaler, shape) : *fleet.provider_of(shape);
  const State state = node.gate == Gate::drained ? State(Draining{{Cause::was_leaving}}) : Starting{};
  Worker& worker = fleet.adopt(node.name, shape.name, provider, state, node.marked);
  if (has_returned) fleet.stop_again(worker);
}

// Returns whether the member, which was no worker of ours, is capacity that belongs to someone else.
bool adopt_if_ours(Fleet& fleet, const Member& member) {
  const auto found = fleet.departed.find(member.name);
  const Departed* departed = found == fleet.departed.end() ? nullptr : &found->second;
  const bool is_out_of_date = departed != nullptr && fleet.observation.began < departed->at;
  if (!fleet.picks_nodes()) {
    if (departed != nullptr && member.heard_at > departed->at + clock_error) {
      Provider& provider =
          fleet.provider_for(departed->scaler, fleet.policy->shape_or_defaults(departed->shape));
      fleet.adopt(member.name, departed->shape, provider, Starting{}, true);
    }
    return !fleet.naming.owns(member.name);
  }
  const bool has_machine = member.marked || (member.power == Power::on && member.gate != Gate::fenced);
  if (!has_machine || fleet.shape_of_node(&member).empty()) return true;
  if (!is_out_of_date) adopt_node(fleet, member, departed);
  return false;
}

void sort_members(Fleet& fleet, std::uint64_t number) {
  const Instant now = fleet.out.now();
  fleet.members.clear();
  fleet.others.clear();
  fleet.stranger_working_since = long_ago;
  const auto known_strangers = std::exchange(fleet.strangers, {});
  std::vector<const Member*> others;
  for (const auto& member : fleet.observation.members) {
    Worker* worker = fleet.roster.edit(member.name);
    if (worker == nullptr) {
      fleet.members.emplace(member.name, &member);
      if (adopt_if_ours(fleet, member)) others.push_back(&member);
      worker = fleet.roster.edit(member.name);
    }
    if (worker != nullptr) {
      take_member(*worker, member);
      worker->seen_in = number;
      continue;
    }
    const bool has_our_name = !fleet.picks_nodes() && fleet.naming.owns(member.name);
    if (has_our_name ? fleet.departed.contains(member.name)
                     : member.gate != Gate::none || fleet.naming.is_rival(member.name))
      continue;
    const auto known = known_strangers.find(member.name);
    const Instant since = fleet.strangers[member.name] = known == known_strangers.end() ? now : known->second;
    if (!has_our_name && (member.busy || member.holds_results))
      fleet.stranger_working_since = std::max(fleet.stranger_working_since, since);
  }
  fleet.others = std::move(others);
  if (fleet.observation.changes_only) return;
  for (auto& [name, worker] : fleet.roster.edit_all()) {
    if (worker.seen_in != number) worker.member.reset();
  }
}

// What became of a worker while no daemon ran. A node may have been off, and under a stale database for long.
void follow_downtime(Fleet& fleet, Worker& worker) {
  Instant& unseen_since = worker.presence.unseen_since;
  if (unseen_since == never || !worker.joined()) return;
  if (const Instant booted_at = worker.member->booted_at;
      !worker.has_never_joined() && booted_at > unseen_since + clock_error) {
    fleet.close_life(worker, unseen_since, true);
    worker.requested_at = std::min(booted_at, fleet.out.now());
    fleet.save(worker, worker.requested_at, true);
    unseen_since = fleet.out.now();
  }
  if (!worker.provider->settings->list_every) unseen_since = never;
}

void note_joined(Fleet& fleet, Worker& worker) {
  const Instant now = fleet.out.now();
  const bool was_fenced = std::get<Starting>(worker.state).was_fenced;
  if (std::exchange(worker.phase, Phase::idle) == Phase::queued) worker.requested_at = now;
  worker.remark.clear();
  if (worker.start.launch != Launch::failed && !worker.presence.is_lost()) worker.problem.clear();
  fleet.move(worker, move::Join{});
  if (worker.origin >= Origin::adopted) return;
  if (worker.gate() == Gate::fenced && !was_fenced && worker.member->exemption == Exemption::none) {
    blame(fleet, worker, "came up drained: " + worker.member->note, StartResult::Outcome::failed);
    return;
  }
  plan::Health& health = fleet.experience.health;
  if (!worker.start.has_failed && health.nodes.contains(worker.name))
    health.nodes[worker.name].quarantine = {};
  const bool recovered = !worker.dismissal && health.shapes[worker.shape].joined(worker.requested_at);
  const Duration boot = now - worker.requested_at;
  // How long it took is not known for one that booted while ebb was down.
  if (worker.rules->scale_down.wait_weight && worker.origin != Origin::restored)
    fleet.forecasts[worker.shape].booted(boot);
  if (!fleet.out.is_heard()) return;
  if (worker.origin != Origin::restored) {
    Duration& usual =
        fleet.shared.boots.try_emplace({std::string(entry_of(fleet.policy->name)), worker.shape}, boot)
            .first->second;
    usual += (boot - usual) / 4;
  }
  fleet.tell(Level::info, "ready", worker,
             fmt::format("{} is ready after {}{}", worker.name, format_duration(boot),
                         recovered ? ", so starts of " + worker.shape + " work again" : ""),
             boot);
}

void follow_boot(Fleet& fleet, Worker& worker) {
  if (worker.joined() && !worker.member->starting && worker.gate() != Gate::drained) {
    note_joined(fleet, worker);
    return;
  }
  // A node that is to leave must still come up for the job that it has been given.
  if (worker.dismissal && (!fleet.picks_nodes() || worker.start.has_failed)) return;
  if (worker.member != nullptr && worker.member->rejected) {
    fail_start(fleet, worker, "its scheduler rejects it: " + worker.member->note);
    return;
  }
  const bool is_queued = worker.phase == Phase::queued && worker.presence.was_listed;
  const bool has_time = !worker.start.has_had_turn ||
                        (worker.start.launch == Launch::accepted && (worker.joined() || is_queued));
  if (has_time || fleet.observation.began < worker.boot_deadline()) return;
  fail_start(fleet, worker,
             fmt::format("{} within its boot_timeout of {}{}",
                         worker.start.awaited != 0 ? "its start did not finish" : "it did not join",
                         format_duration(worker.rules->scale_up.boot_timeout),
                         worker.problem.empty() ? "" : " (" + worker.problem + ")"));
}

void follow_absence(Fleet& fleet, Worker& worker, Ready& ready, Duration blind) {
  if (worker.joined() || ready.absent_since != never) {
    ready.absent_since = worker.joined() ? never : std::min(ready.absent_since + blind, fleet.out.now());
    return;
  }
  ready.absent_since = fleet.out.now();
  ready.patience = longest_absence;
  // Its scheduler was probably replaced.
  if (blind > 0s && worker.member == nullptr)
    ready.patience =
        worker.provider->settings->stops_at_once ? fleet.observation.heartbeat : longest_absence_after_outage;
  ready.patience = std::min(ready.patience, worker.rules->scale_up.boot_timeout);
  worker.provider->lists.need(fleet.out.now());
}

void follow_work(Fleet& fleet, Worker& worker, Duration blind) {
  const Instant now = fleet.out.now();
  Instant* idle_since = worker.idle_timer();
  // No timer runs while the scheduler cannot be seen.
  if (idle_since != nullptr && *idle_since != never) *idle_since = std::min(*idle_since + blind, now);
  // A node is given its job before it boots.
  const bool works =
      worker.has_work() && (!fleet.picks_nodes() || (worker.joined() && !worker.member->starting));
  if (worker.has_never_joined() && !works && !worker.is<Ready>()) return;

  if (auto* ready = std::get_if<Ready>(&worker.state)) follow_absence(fleet, worker, *ready, blind);
  if (idle_since != nullptr) *idle_since = worker.busy() ? never : std::min(*idle_since, now);
  if (worker.refusal && worker.refusal->latest.cause == DrainRefusal::Cause::results &&
      !worker.holds_results())
    worker.refusal.reset();
  const bool changes_scheduler = worker.joined() && worker.scheduler != fleet.policy->probe->identity;
  if (changes_scheduler) worker.scheduler = fleet.policy->probe->identity;
  const Phase phase = worker.busy() ? Phase::busy : Phase::idle;
  if (std::exchange(worker.phase, phase) != phase || changes_scheduler) fleet.save(worker);
}

// A user, or the worker itself, may begin to take it out of service. ebb completes that.
void follow_gate(const Fleet& fleet, Worker& worker) {
  if (!worker.in_service() || fleet.observation.began < worker.calls.settled_at) return;
  const Gate gate = worker.gate();
  if (fleet.picks_nodes() && worker.start.awaited == 0 &&
      (gate == Gate::closing || gate == Gate::drained || worker.is_powered_down()))
    fleet.dismiss(worker, {Cause::powered_down});
  if (!fleet.observation.drain_removes() || worker.calls.awaited != 0) return;
  auto* ready = std::get_if<Ready>(&worker.state);
  if (gate == Gate::open && ready != nullptr) ready->may_be_closed = false;
  if (gate == Gate::drained && (ready == nullptr || !ready->may_be_closed))
    fleet.dismiss(worker, {Cause::retired_by_scheduler});
}

// Tasks too short to be seen keep one worker alive: which one ran them cannot be known.
void credit_unseen_work(Fleet& fleet) {
  Worker* latest = nullptr;
  for (auto& [name, worker] : fleet.roster.edit_all()) {
    if (worker.is<Ready>() && worker.joined() &&
        (latest == nullptr || worker.idle_since() > latest->idle_since()))
      latest = &worker;
  }
  if (latest != nullptr && !latest->busy()) *latest->idle_timer() = fleet.out.now();
}

// Whether nothing that ebb could start is going to run the waiting work.
bool is_stuck(const Fleet& fleet) {
  for (std::size_t i = 0; i < fleet.observation.demand.size() && !fleet.policy->shapes.empty(); ++i) {
    if (fleet.experience.waiting[i].stuck < fleet.experience.waiting[i].count) return false;
  }
  return true;
}

}  // namespace

void follow_read(Fleet& fleet, Observation observation) {
  const Instant now = fleet.out.now();
  const auto read_before = std::exchange(fleet.read_at, now);
  const Duration blind = read_before && fleet.blind() ? now - *read_before : 0s;
  fleet.observation = std::move(observation);
  fleet.sight = Sight::known;
  for (auto& provider : fleet.providers) {
    if (!read_before && provider.sight != Sight::known &&
        (provider.lists.awaited == 0 || provider.sight == Sight::failed))
      provider.lists.need(now);
  }
  fleet.experience.waiting.update(fleet.observation, blind);
  const std::uint64_t number = fleet.out.next_id();
  sort_members(fleet, number);
  if (fleet.picks_nodes()) follow_wishes(fleet, blind);
  for (Worker* worker : fleet.roster.awake()) {
    if (worker == nullptr || worker->is<Gone>()) continue;
    if (fleet.observation.changes_only && worker->seen_in != number && worker->idle_since() != never &&
        worker->is<Ready>())
      continue;
    follow_downtime(fleet, *worker);
    judge_omission(fleet, *worker);
    if (worker->has_never_joined()) worker->start.unwatched += blind;
    // A job may have landed on a node just as its boot was called off.
    if (worker->is<Starting>() || (worker->is<Draining>() && worker->holds_up_a_job()))
      follow_boot(fleet, *worker);
    follow_work(fleet, *worker, blind);
    follow_gate(fleet, *worker);
  }
  if (fleet.observation.unseen_work) credit_unseen_work(fleet);
  fleet.usage.observed(fleet.observation.usage, is_stuck(fleet), fleet.observation.began, now);
}

}  // namespace ebb::engine
