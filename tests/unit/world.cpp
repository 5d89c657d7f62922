#include "world.hpp"

#include "ebb/plan/planner.hpp"
#include "ebb/plan/wording.hpp"

namespace ebb::test {
namespace {

constexpr int nodes_of_a_shape = 12;
constexpr Duration poll_interval = 100ms;

std::shared_ptr<const policy::Pool> read_pool(const std::string& pool, World::Layout layout) {
  auto read = std::make_shared<policy::Pool>(
      *parse_policy("pools: {work: {probe: {type: dask, url: 'http://x'}, "
                    "scaler: {type: command, start: [x], stop: [x], list: [x]}, " +
                    pool + "}}")
           .pools.at(0));
  auto probe = std::make_shared<policy::ProbeSettings>();
  probe->picks_nodes = layout == World::Layout::fixed_nodes;
  read->probe = std::move(probe);
  for (auto& shape : read->shapes) {
    for (int i = 0; layout == World::Layout::fixed_nodes && i < nodes_of_a_shape; ++i)
      shape.nodes.push_back(fmt::format("{}-{}", shape.name, i));
  }
  return read;
}

std::vector<Kind> kinds_in(const policy::Pool& pool) {
  std::vector<Kind> kinds;
  for (const auto& shape : pool.shapes) kinds.push_back({shape.name, shape.size});
  return kinds;
}

}  // namespace

World::World(const std::string& pool, Layout layout, std::uint64_t seed)
    : scheduler(kinds_in(*read_pool(pool, layout)), std::numeric_limits<std::int64_t>::max(),
                layout == Layout::fixed_nodes ? sim::Binding::to_off : sim::Binding::to_ready),
      layout_(layout),
      random_(seed) {
  reload(pool);
  for (std::size_t kind = 0; kind < policy_->shapes.size(); ++kind) {
    for (const auto& name : policy_->shapes[kind].nodes)
      scheduler.set_power(scheduler.add(name, kind, Gate::open, now), Power::off);
  }
  start_daemon();
}

void World::reload(const std::string& pool) {
  policy_ = read_pool(pool, layout_);
  if (fleet_) fleet_->set_policy(policy_);
  journal += fmt::format("{:.3f} -- the policy is {}\n", to_seconds(now.time_since_epoch()), pool);
  read_at_ = plan_at_ = now;
}

void World::crash(bool keeps_state, Duration downtime) {
  if (!fleet_) return;
  journal += fmt::format("{:.3f} -- killed {} its state\n", to_seconds(now.time_since_epoch()),
                         keeps_state ? "with" : "without");
  for (const auto& [shape, forecast] : fleet_->forecasts())
    stored_forecasts_[shape] = forecast.save(moment());
  if (!keeps_state) {
    store_.clear();
    stored_forecasts_.clear();
  }
  fleet_.reset();
  ++daemons_;
  at(now + downtime, [this] { start_daemon(); });
}

void World::start_daemon() {
  fleet_ = std::make_unique<plan::Fleet>("head", policy_, random_());
  for (const auto& [name, stored] : store_) {
    WorkerRecord record = stored.change.worker;
    record.requested_at = std::min(moment().instant_of(stored.requested_at), now);
    fleet_->restore(record, stored.change.phase, stored.change.at, now);
  }
  for (const auto& [shape, text] : stored_forecasts_)
    fleet_->restore(shape, plan::Forecast::load(text, moment()));
  for (auto& [name, machine] : machines) machine.is_known = store_.contains(name);
  reading_ = listing_ = false;
  read_failed_ = true;
  read_at_ = list_at_ = plan_at_ = now;
}

void World::in_daemon(Duration delay, std::function<void()> event) {
  at(now + 1ms + delay, [this, daemon = daemons_, event = std::move(event)] {
    if (daemon != daemons_ || !fleet_) return;
    event();
    publish();
    plan_at_ = now;
  });
}

void World::submit(int count, Duration length, Resources piece, bool placeable) {
  for (int i = 0; i < count; ++i) submit({.piece = piece, .placeable = placeable}, length);
}

void World::submit(const sim::Request& request, Duration length) {
  scheduler.submit(request, length, now);
  read_at_ = std::min(read_at_, now + poll_interval);
}

void World::run(Duration time) {
  const Instant end = now + time;
  for (int spins = 0;; ++spins) {
    if (spins > 1000) throw Failure("the daemon spins");
    if (scheduler.advance(now)) read_at_ = std::min(read_at_, now + poll_interval);
    power_down_empty_nodes();
    for (const auto& [name, node] : scheduler.nodes())
      node->member.holds_results = keeps_results && layout_ != Layout::fixed_nodes &&
                                   (node->member.busy || node->member.holds_results);

    const Instant event_at = events_.empty() ? never : events_.begin()->first;
    const Instant plan_at = fleet_ ? plan_at_ : never;
    const Instant read_at = fleet_ && !reading_ ? read_at_ : never;
    const Instant list_at = fleet_ && !listing_ ? std::min(list_at_, fleet_->sight(0).wanted_at) : never;
    if (event_at <= now) {
      events_.extract(events_.begin()).mapped()();
    } else if (read_at <= now) {
      read();
    } else if (list_at <= now) {
      list();
    } else if (plan_at <= now) {
      pass();
    } else if (now < end) {
      now = std::min({end, event_at, plan_at, read_at, list_at, scheduler.next_end()});
      spins = 0;
    } else {
      return;
    }
  }
}

int World::count(std::string_view shape) const {
  return static_cast<int>(
      std::ranges::count_if(machines, [&](const auto& entry) { return entry.second.shape == shape; }));
}

plan::Conditions World::conditions() const {
  plan::Conditions conditions{.finances = {.room = budget, .budget = "the budget"}, .wall = moment().wall};
  for (const auto& [name, worker] : fleet_->workers()) {
    if (worker.state != WorkerState::gone)
      conditions.finances.room -= per_hour(worker.rules->price.value_or(0));
  }
  return conditions;
}

std::string World::explain() const {
  auto explaining = conditions();
  explaining.explains = true;
  const auto plan = plan::make_plan(*fleet_, explaining, now);
  std::string text;
  for (std::size_t i = 0; i < plan.fates.size(); ++i) text += plan::why_waiting(*fleet_, plan, i, now) + "\n";
  for (const auto& verdict : plan.verdicts) text += plan::why_alive(*verdict.worker, verdict, now) + "\n";
  return text;
}

// The scheduler answers at some time during the read.
void World::read() {
  reading_ = true;
  read_at_ = now + read_every;
  in_daemon(up_to(latency), [this, began = now] {
    Observation seen = scheduler.observe(now, false);
    seen.began = began;
    seen.nodes.shows_plans = shows_plans_;
    if (shows_plans_) seen.nodes.renew_closure_at = long_ago;
    if (layout_ != Layout::fixed_nodes) {
      seen.drain = layout_ == Layout::stock_dask ? Drain::removes : Drain::removes_and_bars;
      std::erase_if(seen.members, [](const Member& member) { return !member.joined; });
    }
    for (auto& member : seen.members) member.heard_at = member.joined && omission_rate == 0 ? now : long_ago;
    in_daemon(up_to(latency), [this, seen]() mutable {
      reading_ = false;
      read_failed_ = blind || faulty();
      seen.ended = now;
      if (read_failed_) {
        fleet_->observe_failed(now, blind);
        read_at_ = now + 1s;
      } else {
        fleet_->observe(std::move(seen));
      }
    });
  });
}

void World::list() {
  listing_ = true;
  in_daemon(up_to(latency), [this, began = now, listed = listing()] {
    listing_ = false;
    if (faulty() || !error_of([&] { fleet_->listed(0, listed, began, now); }).empty()) {
      fleet_->list_failed(0);
      list_at_ = now + 1s;
      return;
    }
    list_at_ = now + 30s;
    for (const auto& entry : listed) {
      const auto* worker = fleet_->find(entry.name);
      if (machines.contains(entry.name) && worker != nullptr && worker->state < WorkerState::stopping)
        machines.at(entry.name).is_known = true;
    }
  });
}

void World::pass() {
  auto plan = plan::make_plan(*fleet_, conditions(), now);
  fleet_->apply(plan, now);
  publish();
  plan_at_ = plan.actions.empty() ? std::max(plan.wake_at, now + 1ms) : now;
  if (!read_failed_) read_at_ = std::min(read_at_, plan.read_at);
  for (const auto& action : plan.actions) {
    journal += fmt::format("{:.3f} {}\n", to_seconds(now.time_since_epoch()),
                           plan::describe(action, *fleet_).message);
    if (is_upkeep(action.verb))
      keep_up(action);
    else
      for (const auto& name : action.workers) perform(action, name);
  }
}

void World::publish() {
  for (const auto& event : fleet_->take_events())
    journal += fmt::format("{:.3f} {}\n", to_seconds(now.time_since_epoch()), event.message);
  for (const auto& change : fleet_->take_changes()) {
    if (change.worker.state == WorkerState::gone) {
      store_.erase(change.worker.name);
    } else {
      store_[change.worker.name] = {change, moment().wall_of(change.worker.requested_at)};
    }
  }
}

}  // namespace ebb::test
