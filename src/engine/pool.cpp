#include "pool.hpp"

#include <cmath>

#include <fmt/core.h>

#include "calls.hpp"
#include "engine/shares.hpp"

namespace ebb::engine {
namespace {

// Answers come one by one, and a pass takes time for each worker. With this gap between two, the time that
// planning takes grows no faster than the pool.
constexpr Duration plan_gap_for_a_worker = 50us;
// By then the scheduler has opened the nodes by itself.
constexpr Duration longest_closure = 48h;
// A cluster is found before its scheduler is up, and that goes before the rest of it does.
constexpr Duration longest_birth = 2min;
constexpr Duration longest_death = 5s;

}  // namespace

Pool::Pool(Shared& shared, const PoolPolicy& entry, Lease& lease, PoolPolicy policy, const Memory& memory)
    : fleet_(shared, std::move(policy), memory),
      entry_(entry),
      lease_(lease),
      hold_(memory.hold),
      answered_at_(shared.now.instant),
      cleanup_(memory.timers),
      runs_(memory, shared.now) {
  fleet_.out.send(effect::Connect{fleet_.policy});
  note_share();
}

void Pool::set_policy(PoolPolicy policy) {
  const policy::Pool& old = *fleet_.policy;
  // A template lies outside the policy's text, and shows only in the versions.
  const auto alike = [](const policy::Shape& one, const policy::Shape& other) {
    return one.version == other.version && one.billed == other.billed;
  };
  if (policy->definition == old.definition && policy->schedule == old.schedule &&
      policy->removed == old.removed && std::ranges::equal(policy->shapes, old.shapes, alike))
    return;
  // What another scheduler said is no knowledge of this one.
  if (policy->probe->identity != old.probe->identity) fleet_.sight = Sight::untried;
  fleet_.set_policy(std::move(policy));
  fleet_.out.send(effect::Connect{fleet_.policy});
  reads_ = {.needed_at = long_ago};
  plan_now();
}

void Pool::set_hold(plan::Hold hold) {
  hold_ = hold;
  fleet_.out.note(effect::SaveHold{hold});
  plan_now();
}

void Pool::set_retiring(bool retiring) {
  if (std::exchange(retiring_, retiring) != retiring) plan_now();
}

void Pool::on(event::Exit& /*exit*/) {
  cleanup_.save(fleet_);
  shape_notes_.save(fleet_);
  if (fleet_.out.mode() == Mode::dry_run) dry_run_.sum_up(fleet_);
}

void Pool::on(event::Dismiss& dismissal) {
  Worker* worker = fleet_.roster.edit(dismissal.worker);
  if (worker == nullptr) return;
  worker->dismissal = {plan::Cause::admin_drained};
  worker->scheduler = fleet_.policy->probe->identity;  // the admin's word that it serves no other
  fleet_.save(*worker);
  plan_now();
}

void Pool::on(event::Retry& retry) {
  for (auto& [name, worker] : fleet_.roster.edit_all()) {
    if (!retry.worker.empty() && name != retry.worker) continue;
    worker.calls.retry.until = long_ago;
    worker.refusal.reset();
    Provider* present = fleet_.provider_of(*worker.rules);
    if (!retry.takes_new_settings || present == nullptr || fleet_.is_present(worker.provider)) continue;
    fleet_.set_provider(worker, *present);
    fleet_.save(worker);
  }
  plan_now();
  plan::Experience& experience = fleet_.experience;
  experience.health.nodes.erase(retry.worker);
  if (!retry.worker.empty()) return;
  experience.health = {};
  experience.search = {};
  experience.waiting.judge_afresh();
  for (auto& [verb, calls] : experience.upkeep) calls.retry = {};
  for (auto& provider : fleet_.providers) provider.lists = {};
  cleanup_.retry();
  lease_.forget_rivals();
  fleet_.out.send(effect::Connect{fleet_.policy});  // a probe has its own memory of what the scheduler lacks
  reads_ = {.needed_at = long_ago};
}

void Pool::on(event::Found& cluster) {
  set_policy(std::move(cluster.policy));
  set_retiring(!cluster.matches);
  fleet_.cluster_is_gone = !cluster.matches;
  may_start_workers_ = cluster.may_start_workers;
  cluster_notices_ = std::move(cluster.notices);
  plan_now();
}

// No plan follows another's worker, so one that has not left after one drain goes back to work.
void Pool::on(event::Evacuate& evacuation) {
  if (!may_act() || fleet_.out.mode() != Mode::act || !to_readmit_.empty()) return;
  for (const Member* member : fleet_.others) {
    if (member->gate != Gate::fenced && contains(evacuation.members, member->name))
      to_readmit_.push_back(member->name);
  }
  call_upkeep(fleet_, {Verb::evacuate, {}, "", nullptr, std::move(evacuation.members)});
}

void Pool::on(event::Changed& news) {
  if (news.scaler == nullptr) reads_.is_stale = true;
  for (auto& provider : fleet_.providers) {
    if (provider.settings.get() == news.scaler) provider.lists.need(fleet_.out.now());
  }
}

void Pool::on(event::Polled& poll) {
  if (poll.id != reads_.awaited) return;
  const Outbox& out = fleet_.out;
  const Instant now = out.now();
  reads_.awaited = 0;
  reads_.free_at = poll.free_at;
  Instant read_began = reads_.began;
  if (const bool* has_changed = std::get_if<bool>(&poll.result)) {
    if (*has_changed) {
      read();
      return;
    }
    read_began = long_ago;
    answered_at_ = now;
    fleet_.usage.confirmed(reads_.began, now);
  } else if (auto* observation = std::get_if<Observation>(&poll.result)) {
    observation->began = reads_.began;
    observation->ended = answered_at_ = now;
    reads_.succeeded(poll.read_every, now);
    if (fleet_.blind()) lease_.doubt_failure();
    out.clear(read_fault_, "the scheduler answers again");
    follow_read(fleet_, std::move(*observation));
    if (fleet_.picks_nodes()) runs_.update(fleet_);
    if (fleet_.picks_nodes() && fleet_.shared.quotas.counts_payers())
      fleet_.shared.quotas.note_payers(fleet_.policy->name, shares_of_jobs(fleet_), now);
    plan_now();
  } else {
    const auto& failure = std::get<event::Polled::Failed>(poll.result);
    reads_.failed(now);
    fleet_.sight = Sight::failed;
    fleet_.usage.failed(failure.is_silence, now);
    out.note(effect::Count::failed_read);
    const bool is_in_use = !fleet_.roster.all().empty() || fleet_.read_at;
    const Duration patience = is_in_use && !retiring_ ? longest_death : longest_birth;
    out.raise(read_fault_, "cannot read the scheduler, so nothing is started or stopped: " + failure.problem,
              is_discovered() ? patience : 0s);
    plan_now();
  }
  if (cleanup_.follow_poll(fleet_, countdown(), read_began)) plan_now();
  if (cleanup_.needs_read()) reads_.need(now);
}

void Pool::on(event::Listing& listing) {
  const auto provider = std::ranges::find(fleet_.providers, listing.id,
                                          [](const Provider& each) { return each.lists.awaited; });
  if (provider == fleet_.providers.end()) return;
  provider->lists.awaited = 0;
  for (const auto& tariff : listing.tariffs) fleet_.note_prices(tariff);
  const Duration every = provider->settings->list_every.value();
  if (const auto problem =
          listing.problem ? listing.problem : follow_list(fleet_, *provider, listing.listed)) {
    provider->sight = Sight::failed;
    provider->lists.failed(every, fleet_.out.now());
    fleet_.out.note(effect::Count::failed_list);
    fleet_.out.raise(
        provider->fault,
        fmt::format("cannot list the workers, so none is started or stopped: {}{}", *problem,
                    fleet_.is_present(&*provider) ? "" : ", with the scaler settings that started them"));
  } else {
    provider->lists.succeeded(every, fleet_.out.now());
    fleet_.out.clear(provider->fault, "the workers can be listed again");
  }
  note_share();
  plan_soon();
}

void Pool::on(event::Turn& turn) {
  // A new lease lapses whenever a read of it is slow, which must not undo a call that was made under it.
  const Instant now = fleet_.out.now();
  const bool has_just_lapsed = lease_.standing(now) == Standing::undecided && now - 1s < lease_.end();
  effect::Call call = take_turn(fleet_, turn, may_act() || (has_just_lapsed && hold_ != plan::Hold::paused));
  if (call.workers.size() < turn.workers.size()) plan_soon();
  if (call.verb == Verb::start && !call.subjects.empty()) reads_.need(call.subjects.front().boot_deadline);
  if (call.verb == Verb::start) energy_.update(fleet_, retiring_);
  fleet_.out.send(effect::Begin{turn.ticket, std::move(call)});
}

void Pool::on(event::Launched& launch) {
  for (const auto& result : launch.results) {
    if (!follow_launch(fleet_, launch.id, result)) plan_soon();
  }
}

void Pool::on(event::Answered& answer) {
  if (answer.verb >= Verb::prepare_removal) {
    cleanup_.follow_answer(fleet_, answer);
    if (cleanup_.needs_read()) reads_.need(fleet_.out.now());
  } else if (answer.verb == Verb::reserve) {
    follow_reservation(fleet_, answer);
  } else {
    follow_answer(fleet_, answer);
  }
  if (answer.verb == Verb::readmit && !answer.problem) to_readmit_.clear();
  if (answer.verb == Verb::stop) note_share();
  reads_.is_stale = reads_.is_stale || (answer.verb > Verb::reserve && answer.verb < Verb::protect);
  // Nothing can follow a drain before a read, and nothing need follow most stops.
  if (answer.verb == Verb::drain && !answer.problem)
    reads_.need(fleet_.out.now());
  else if (answer.verb != Verb::stop || answer.problem || lacks_room_ || fleet_.picks_nodes())
    plan_soon();
}

Instant Pool::advance() {
  if (lease_.has_live_rival() && (is_watching_ || fleet_.roster.all().size() > kept_workers_)) stand_by();
  is_watching_ = is_watching_ || lease_.standing(fleet_.out.now()) == Standing::acting;
  if (!is_watching_) {
    note_share();
    return never;
  }
  if (plan_at_ <= fleet_.out.now()) pass();
  return std::min(plan_at_, poll());
}

bool Pool::has_retired() const {
  if (!retiring_ || !fleet_.roster.all().empty()) return false;
  if (fleet_.out.mode() != Mode::act || lease_.has_live_rival()) return true;
  if (!fleet_.picks_nodes()) return !is_discovered() || share_.uncounted == 0;
  // A call may have closed nodes since the read.
  const plan::Calls closure = fleet_.experience.calls_of(Verb::close);
  if (!fleet_.blind() && (closure.awaited != 0 || fleet_.observation.began < closure.settled_at))
    return false;
  return fleet_.blind() ? fleet_.out.now() > answered_at_ + longest_closure
                        : !fleet_.observation.nodes.needs_release;
}

Conditions Pool::conditions(Moment now, bool explains) const {
  const bool drains = hold_ == plan::Hold::none && (retiring_ || !may_start_workers_);
  return {now,
          fleet_.shared.quotas.of(*entry_, *fleet_.policy, now),
          drains ? plan::Hold::draining : hold_,
          retiring_,
          explains,
          may_start_workers_,
          budgets_of_submitters(fleet_, *entry_, now)};
}

// A daemon that cannot see its scheduler cannot see the lease either. It then does only what needs no read.
bool Pool::holds_lease(Instant now) const {
  const Standing standing = lease_.standing(now);
  return standing == Standing::acting ||
         (standing == Standing::undecided && lease_.is_out_of_reach() && fleet_.sight == Sight::failed);
}

bool Pool::may_act() const { return hold_ != plan::Hold::paused && holds_lease(fleet_.out.now()); }

std::optional<Countdown> Pool::countdown() const {
  return may_act() && !retiring_ ? fleet_.usage.countdown(*fleet_.policy) : std::nullopt;
}

void Pool::plan_soon() { plan_at_ = std::min(plan_at_, plan_gap_ends_); }

void Pool::pass() {
  plan_at_ = never;
  const Outbox& out = fleet_.out;
  note_share();
  if (!holds_lease(out.now())) return;
  out.note(effect::Count::pass);
  Pass pass(fleet_, conditions(fleet_.shared.now, false));
  if (out.is_heard()) {
    std::vector<Notice> notices = notices_of(fleet_, pass);
    notices.insert(notices.end(), cluster_notices_.begin(), cluster_notices_.end());
    notices_.update(out, std::move(notices));
    held_work_.find_starved(pass);
    plan_gap_ends_ = out.now() + plan_gap_for_a_worker * pass.workers.size();
  }
  if (out.mode() == Mode::act && is_discovered()) held_work_.warn_owner(fleet_, pass);
  if (out.mode() == Mode::act) held_work_.remark_on_jobs(fleet_, pass);
  if (out.mode() == Mode::dry_run) dry_run_.update(fleet_, pass);
  learn_from(pass);
  if (out.mode() != Mode::dry_run) {
    // A worker that is kept, or a node that is taken, changes what else is to be done.
    const auto leads_on = [](const Step& step) {
      return std::holds_alternative<move::Keep>(step.what) || std::holds_alternative<Withdraw>(step.what);
    };
    if (std::ranges::any_of(pass.steps, leads_on) || (fleet_.picks_nodes() && !pass.plan.starts.empty()))
      plan_soon();
    carry_out(fleet_, pass);
    keep_up();
  }
  fleet_.roster.close_gaps();
  fleet_.providers.remove_if(
      [&](const Provider& each) { return each.workers == 0 && !fleet_.is_present(&each); });
  if (out.is_heard()) shape_notes_.update(fleet_);
  if (out.mode() == Mode::act && !fleet_.blind()) energy_.update(fleet_, retiring_);
  note_share();
}

void Pool::learn_from(Pass& pass) {
  const Instant now = fleet_.out.now();
  const plan::Situation& situation = pass.situation;
  plan::Plan& plan = pass.plan;
  plan::Experience& experience = fleet_.experience;
  experience.waiting.note(plan.demand, now);
  if (plan.search) experience.search = std::move(*plan.search);
  while (!experience.recent_starts.empty() && experience.recent_starts.front().first + 1min <= now)
    experience.recent_starts.pop_front();
  for (std::size_t i = 0; i < situation.shapes.size(); ++i) {
    const policy::Shape& shape = situation.policy.shapes[i];
    if (const auto& prices = fleet_.shared.prices.find(entry_->name, shape.name)) {
      if (const auto change = prices->next_change(cost::to_millis(situation.now.wall)))
        plan.timers.await(situation.now.instant_of(WallTime(*change * 1ms)));
    }
    if (!shape.priced_as.empty()) fleet_.price_resized(shape);
    if (!shape.scale_down.wait_weight) continue;
    if (i >= plan.forecasts.size())
      fleet_.forecasts[shape.name].lose_sight();
    else if (auto& revised = plan.forecasts[i].value().revised)
      fleet_.forecasts[shape.name].learn(std::move(*revised));
  }

  const bool can_shed = !situation.blind && situation.hold != plan::Hold::paused;
  note_use(pass, share_);
  if (situation.resting == 0 && fleet_.roster.resting() > 0) fleet_.roster.edit_all();
  for (std::size_t i = 0; i < pass.workers.size(); ++i) {
    Worker& worker = fleet_.roster.edit(*pass.workers[i]);
    const plan::Verdict& verdict = plan.verdicts[i];
    if (pass.statuses[i].may_rest) fleet_.roster.rest(worker);
    if (worker.is<Starting>() && can_shed)
      *worker.idle_timer() = verdict.is_wanted() ? never : std::min(worker.idle_since(), now);
  }
  const policy::Limits& limits = situation.limits;
  lacks_room_ = std::ranges::any_of(plan.demand, &plan::DemandStatus::unmet) || !situation.quotas.empty() ||
                situation.worker_count() >= limits.max ||
                std::max({limits.min, limits.spare, fleet_.observation.floor.workers}) > 0;
  if (fleet_.policy->max_age)
    plan.timers.await(after(fleet_.roster.oldest_at_rest(), *fleet_.policy->max_age));
  plan_at_ = plan.timers.wake_at;
  reads_.need(plan.timers.read_at);
}

// The upkeep that no plan has a say in.
void Pool::keep_up() {
  const auto is_due = [&](Verb verb) {
    const plan::Calls calls = fleet_.experience.calls_of(verb);
    if (calls.retry.holds(fleet_.out.now())) plan_at_ = std::min(plan_at_, calls.retry.until);
    return calls.awaited == 0 && !calls.retry.holds(fleet_.out.now());
  };
  if (!to_readmit_.empty() && fleet_.experience.calls_of(Verb::evacuate).awaited == 0 &&
      is_due(Verb::readmit))
    call_upkeep(fleet_, {Verb::readmit, {}, "", nullptr, to_readmit_});
  for (auto& provider : fleet_.providers) {
    if (!provider.needs_protection || !may_act() || !is_due(Verb::protect)) continue;
    call_upkeep(fleet_, {Verb::protect, {}, "", &provider});
    provider.needs_protection = false;
    provider.lists.need(fleet_.out.now() + 1s);
  }
}

void Pool::note_share() {
  share_.all = {};
  std::erase_if(fleet_.living, [](const auto& entry) { return entry.second == 0; });
  for (const auto& [name, count] : fleet_.living)
    share_.all.add({1, fleet_.shared.prices.at(entry_->name, name, fleet_.shared.now.wall).value_or(0)},
                   count);
  const bool awaits_read = fleet_.picks_nodes() && fleet_.sight == Sight::untried;
  const bool awaits_list = std::ranges::count(fleet_.providers, Sight::untried, &Provider::sight) > 0 &&
                           (!fleet_.picks_nodes() || fleet_.sight != Sight::failed);
  share_.uncounted =
      (awaits_read || awaits_list) && lease_.standing(fleet_.out.now()) != Standing::standby ? 1 : 0;
  share_.short_of_room = is_discovered() && share_.usable.workers > share_.all.workers ? 1 : 0;
  Quotas& quotas = fleet_.shared.quotas;
  quotas.note(fleet_.policy->name, share_, fleet_.out.now());
  if (!is_discovered()) return;
  const Submitter& submitter = fleet_.policy->submitter;
  const auto weight = entry_->weights.find(submitter.space);
  quotas.set_weight(fleet_.policy->name, weight == entry_->weights.end() ? 1 : weight->second);
  if (!quotas.counts_payers()) return;
  PayerShares shares;
  for (const auto& payer : submitter.payers()) shares[payer] = share_;
  quotas.note_payers(fleet_.policy->name, std::move(shares), fleet_.out.now());
}

Instant Pool::poll() {
  const Outbox& out = fleet_.out;
  const auto read_due = [&] { return reads_.due_at(fleet_.observation, fleet_.policy->probe->interval); };
  if (read_due() <= out.now() && reads_.must_read(fleet_.observation, out.now())) {
    read();
  } else if (read_due() <= out.now()) {
    reads_.began = out.now();
    out.send(effect::Check{reads_.awaited = out.next_id()});
  }
  Instant next = read_due();
  for (auto& provider : fleet_.providers) {
    if (!provider.settings->list_every) continue;
    if (provider.lists.due_at() <= out.now()) {
      provider.lists.begin(out.next_id(), out.now());
      out.send(effect::List{provider.lists.awaited, provider.settings, expected_from(fleet_, provider)});
    }
    next = std::min(next, provider.lists.due_at());
  }
  return next;
}

void Pool::read() {
  reads_.began = fleet_.out.now();
  reads_.is_stale = false;
  effect::Read read{reads_.awaited = fleet_.out.next_id(), !fleet_.roster.all().empty(), {}, {}};
  if (fleet_.picks_nodes()) {
    for (const auto& [name, worker] : fleet_.roster.all()) {
      if (worker.presence.since != never && !worker.presence.has_ended()) read.suspects.push_back(name);
    }
    for (const auto& shape : fleet_.policy->shapes) {
      if (const auto price = fleet_.shared.prices.to_plan_with(*fleet_.policy, shape, fleet_.shared.now.wall))
        read.prices.push_back(*price);
    }
    if (read.prices.size() < fleet_.policy->shapes.size()) read.prices.clear();
  }
  fleet_.out.send(std::move(read));
}

// The holder adopts the workers, and bills them from then on. It cannot know those of old scaler settings.
void Pool::stand_by() {
  const Instant end =
      is_watching_ && lease_.end() != long_ago ? std::min(lease_.end(), fleet_.out.now()) : fleet_.out.now();
  std::vector<Worker*> handed_over;
  for (auto& [name, worker] : fleet_.roster.edit_all()) {
    worker.member.reset();
    worker.calls = {0, fleet_.out.now()};
    worker.start.awaited = 0;
    worker.start.has_had_turn = true;
    if (fleet_.is_present(worker.provider) || !fleet_.naming.is_used_once(name) || worker.is<Gone>())
      handed_over.push_back(&worker);
  }
  for (Worker* worker : handed_over) {
    if (!worker->is<Gone>()) fleet_.close_life(*worker, std::min(end, worker->presence.unseen_since), true);
    fleet_.remove(*worker);
  }
  kept_workers_ = fleet_.roster.all().size();
  energy_.update(fleet_, true);
  fleet_.forget_what_was_seen();
  fleet_.out.send(effect::Connect{fleet_.policy});
  is_watching_ = false;
  to_readmit_.clear();
  share_ = {};
  reads_ = {};
  held_work_ = {};
  fleet_.shared.quotas.note_payers(fleet_.policy->name, {}, fleet_.out.now());
  read_fault_ = Fault("probe_failed");
  cleanup_ = Cleanup({});
  cleanup_.save(fleet_);
  plan_now();
}

}  // namespace ebb::engine
