// A pool's life, and its passes.
#include "ebb/pool/pool.hpp"

#include <random>

#include "ebb/plan/planner.hpp"
#include "ebb/plan/wording.hpp"
#include "ebb/pool/meters.hpp"

namespace ebb::pool {
namespace {

// A notice that comes back within this time is not news.
constexpr Duration notice_memory = 5min;

// By then the scheduler has opened the nodes by itself.
constexpr Duration longest_closure = 48h;

std::uint64_t random_seed() {
  std::random_device random;
  return (std::uint64_t{random()} << 32) | random();
}

}  // namespace

Pool::Pool(Site site, const std::shared_ptr<const policy::Pool>& policy, std::shared_ptr<Steward> steward)
    : site_(std::move(site)),
      policy_(policy),
      fleet_(site_.owner, policy, random_seed()),
      run_log_(*site_.store, policy->name),
      shape_notes_(*site_.store, policy->name),
      hold_(plan::hold_named(site_.store->hold(policy->name))),
      probe_fault_(policy->name, "probe_failed"),
      steward_(std::move(steward)),
      cleanup_fault_(policy->name, "cleanup_failed"),
      saved_timers_(site_.store->timers(policy->name)) {
  fleet_.usage().restore(saved_timers_, *policy);
  for (const auto& stored : site_.store->live_workers(policy->name, io::moment())) {
    fleet_.restore(stored.record, stored.phase,
                   io::moment().instant_of(WallTime(site_.store->last_alive() * 1ms)), io::now());
  }
  site_.accounts->note(fleet_);
}

void Pool::open() {
  equip(policy_);
  io::spawn(plan_loop(shared_from_this()));
  io::spawn(read_loop(shared_from_this()));
}

void Pool::save() {
  save_timers();
  shape_notes_.save(fleet_, io::moment());
}

void Pool::close() {
  closed_ = true;
  site_.accounts->forget(policy_->name);
  wake();
  read_signal_.notify();
  for (const auto& supply : supplies_) supply->signal.notify();
}

Context Pool::context(std::function<void()> changed) const {
  return {site_.owner,        policy_->name, site_.state_dir, policy_->file.parent_path(),
          std::move(changed), site_.dry_run};
}

void Pool::open_probe() {
  const auto read_again = [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->want_read();
  };
  probe_ = make_probe(context(read_again), policy_);
}

void Pool::equip(const std::shared_ptr<const policy::Pool>& policy) {
  policy_ = policy;
  site_.meters->introduce(*policy);
  shape_notes_.recall(fleet_, io::moment());
  open_probe();
  const auto old = std::exchange(supplies_, {});
  for (const auto& supply : old) {
    supply->retired = true;
    supply->signal.notify();
  }
  for (const auto& settings : policy->scalers) {
    const auto supply = supplies_.emplace_back(std::make_shared<Supply>(policy->name, supplies_.size()));
    if (supply->index < old.size() && settings->list_every) supply->fault = old[supply->index]->fault;
    const auto list_again = [weak = std::weak_ptr(supply)] {
      if (const auto alive = weak.lock()) {
        alive->changed = true;
        alive->signal.notify();
      }
    };
    supply->scaler = make_scaler(context(list_again), *settings);
    if (settings->list_every) io::spawn(list_loop(shared_from_this(), supply));
  }
}

void Pool::set_policy(const std::shared_ptr<const policy::Pool>& policy) {
  const auto versions = [](const policy::Pool& pool) {
    Names all;
    for (const auto& shape : pool.shapes) all.push_back(shape.version);
    return all;
  };
  // A template lies outside the policy's text, and shows only in the versions.
  if (policy->definition == policy_->definition && policy->schedule == policy_->schedule &&
      versions(*policy) == versions(*policy_))
    return;
  fleet_.set_policy(policy);
  equip(policy);
  read_at_ = io::now();
  read_signal_.notify();
}

void Pool::set_hold(plan::Hold hold) {
  hold_ = hold;
  site_.store->set_hold(policy_->name, std::string(name_of(hold)));
  wake();
}

void Pool::set_retiring(bool retiring) {
  if (std::exchange(retiring_, retiring) != retiring) wake();
}

void Pool::set_sidelined(bool sidelined) {
  if (std::exchange(sidelined_, sidelined) != sidelined) wake();
}

void Pool::dismiss(const std::string& worker, const std::string& reason) {
  fleet_.dismiss(worker, reason, io::now());
  publish();
  wake();
}

void Pool::retry() {
  fleet_.retry();
  cleanup_retry_ = {};
  open_probe();  // which has its own memory of what the scheduler lacks
  read_at_ = io::now();
  read_signal_.notify();
  wake();
}

void Pool::retry(const std::string& worker) {
  fleet_.retry(worker);
  wake();
}

plan::Conditions Pool::conditions() const {
  plan::Conditions conditions{.hold = hold_,
                              .can_record = site_.store->problem().empty(),
                              .room = steward_->room(),
                              .finances = site_.accounts->finances(*policy_),
                              .wall = io::moment().wall};
  if ((retiring_ || sidelined_) && hold_ == plan::Hold::none) conditions.hold = plan::Hold::draining;
  conditions.retiring = retiring_;
  return conditions;
}

bool Pool::has_listed() const {
  return std::ranges::all_of(
      supplies_, [&](const auto& supply) { return fleet_.sight(supply->index).known || supply->fault; });
}

bool Pool::holds_nothing() const {
  if (!fleet_.workers().empty()) return false;
  if (!fleet_.picks_nodes() || site_.dry_run) return true;
  return fleet_.blind() ? io::now() > answered_at_ + longest_closure
                        : !fleet_.observation().nodes.needs_release;
}

bool Pool::healthy() const {
  return !fleet_.blind() &&
         std::ranges::none_of(supplies_, [](const auto& supply) { return bool(supply->fault); });
}

Report Pool::report(bool with_waiting) const {
  Report report = make_report(fleet_, conditions(), io::now(), with_waiting);
  report.healthy = healthy();
  report.countdown = countdown();
  report.problems = site_.accounts->problems(*policy_);
  for (const auto& notice : site_.accounts->notices(*policy_)) report.notices.push_back(notice.text);
  for (const auto& notice : notices_) report.notices.push_back(notice.text);
  for (const io::Fault* fault : {&probe_fault_, &cleanup_fault_}) {
    if (*fault) report.problems.push_back(fault->message());
  }
  for (const auto& supply : supplies_) {
    if (supply->fault) report.problems.push_back(supply->fault.message());
  }
  return report;
}

Task<> Pool::plan_loop(Self /*self*/) {
  while (!closed_) co_await plan_signal_.wait_until(pass());
}

Instant Pool::pass() {
  const Instant now = io::now();
  site_.accounts->note(fleet_);
  plan::Plan plan = plan::make_plan(fleet_, conditions(), now);
  log_notices(plan, now);
  if (site_.dry_run) {
    log_dry_run(plan);
    plan.actions.clear();
    plan.start_order.clear();
  }
  fleet_.apply(plan, now);
  shape_notes_.update(fleet_, io::moment());
  const bool recorded = publish();
  for (const auto& action : plan.actions) {
    if (action.verb == Verb::start && !recorded) {
      for (const auto& name : action.workers) fleet_.retract(name, now);
      continue;
    }
    io::log(policy_->name, plan::describe(action, fleet_));
    carry_out(action);
  }

  if (plan.read_at < read_at_) {
    read_at_ = plan.read_at;
    read_signal_.notify();
  }
  for (const auto& supply : supplies_) {
    if (fleet_.sight(supply->index).wanted_at != never) supply->signal.notify();
  }
  site_.meters->note_pass(policy_->name, io::now() - now);
  return plan.actions.empty() ? plan.wake_at : now;
}

// Hands on what the fleet has to say. Returns whether all of it is stored.
bool Pool::publish() {
  auto changes = fleet_.take_changes();
  std::map<std::string_view, const WorkerChange*> ends;
  for (const auto& change : changes) {
    if (change.worker.state == WorkerState::gone) ends.emplace(change.worker.name, &change);
  }
  for (auto& event : fleet_.take_events()) {
    const auto end = event.name == "stopped" ? ends.find(event.workers.at(0)) : ends.end();
    if (const auto cost =
            end != ends.end() ? site_.accounts->cost_of(policy_->name, *end->second) : std::nullopt) {
      event.message += ", and cost " + format_amount(*cost);
    }
    site_.meters->note(fleet_, event);
    io::log(policy_->name, event);
  }
  if (!changes.empty()) site_.accounts->note(fleet_);
  site_.store->record(policy_->name, std::move(changes), io::moment());
  // While the store fails, the daemon retries it at a slower pace.
  return site_.store->problem().empty() && site_.store->flush();
}

void Pool::log_notices(const plan::Plan& plan, Instant now) {
  auto notices = plan::notices(fleet_, plan, now);
  notices.insert(notices.end(), notices_.begin(), notices_.end());
  std::ranges::move(site_.accounts->notices(*policy_), std::back_inserter(notices));
  for (auto& notice : notices) {
    if (noticed_at_.insert_or_assign(notice.key, now).second) {
      io::log(policy_->name, {Level::warning, "notice", std::move(notice.text)});
    }
  }
  std::erase_if(noticed_at_, [&](const auto& entry) { return entry.second + notice_memory < now; });
}

// Nothing is done, so each pass decides the same again. Only what is new is logged.
void Pool::log_dry_run(const plan::Plan& plan) {
  std::set<std::string> lines;
  std::map<Verb, std::size_t> counts;
  for (const auto& action : plan.actions) {
    counts[action.verb] += action.workers.size();
    dry_peaks_[action.verb] = std::max(dry_peaks_[action.verb], counts[action.verb]);
    Event event = plan::describe(action, fleet_);
    if (action.verb == Verb::drain || is_upkeep(action.verb))
      event.level = Level::info;  // nothing will follow to tell the story
    event.message += " (dry run)";
    if (!dry_lines_.contains(event.message)) io::log(policy_->name, event);
    lines.insert(std::move(event.message));
  }
  dry_lines_ = std::move(lines);
}

std::string Pool::dry_run_summary() const {
  const auto peak = [&](Verb verb) {
    return static_cast<std::int64_t>(dry_peaks_.contains(verb) ? dry_peaks_.at(verb) : 0);
  };
  return fmt::format("the dry run would have started up to {} at a time, and stopped up to {}{}",
                     counted(peak(Verb::start), "worker"), std::max(peak(Verb::drain), peak(Verb::stop)),
                     fleet_.picks_nodes()
                         ? "; it would have kept up to " + counted(peak(Verb::close), "node") + " closed"
                         : "");
}

}  // namespace ebb::pool
