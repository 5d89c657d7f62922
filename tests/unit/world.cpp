#include "world.hpp"

#include "ebb/plan/planner.hpp"
#include "ebb/plan/wording.hpp"

namespace ebb::test {

World::World(const std::string& pool, bool has_gates, std::uint64_t seed)
    : has_gates_(has_gates), random_(seed) {
  reload(pool);
  crash();
}

void World::reload(const std::string& pool) {
  policy_ = parse_policy(
                "pools: {work: {probe: {type: dask, url: 'http://x'}, scaler: {type: command, start: [x], "
                "stop: [x], "
                "list: [x]}, " +
                pool + "}}")
                .pools.at(0);
  if (fleet_) fleet_->set_policy(policy_);
}

void World::crash() { fleet_ = std::make_unique<plan::Fleet>("head", policy_, random_()); }

void World::submit(int count, Duration length, Resources needs, bool placeable) {
  for (int i = 0; i < count; ++i)
    jobs.push_back({fmt::format("job {}", ++job_ids_), needs, length, placeable});
}

void World::run(Duration time) {
  for (const Instant end = now + time; now < end;) {
    now += 500ms;
    schedule();
    report();
    pass();
  }
}

int World::count(std::string_view shape) const {
  return static_cast<int>(
      std::ranges::count_if(machines, [&](const auto& entry) { return entry.second.shape == shape; }));
}

plan::Conditions World::conditions() const {
  plan::Conditions conditions{.finances = {.room = budget, .budget = "the budget"}};
  for (const auto& [name, worker] : fleet_->workers()) {
    if (worker.state != WorkerState::gone)
      conditions.finances.room -= per_hour(worker.rules->price.value_or(0));
  }
  return conditions;
}

std::string World::explain() const {
  const auto plan = plan::make_plan(*fleet_, conditions(), now);
  std::string text;
  for (std::size_t i = 0; i < plan.fates.size(); ++i) text += plan::why_waiting(*fleet_, plan, i, now) + "\n";
  return text;
}

Resources World::free_on(const std::string& machine) const {
  Resources free = policy_->shape_or_defaults(machines.at(machine).shape).size;
  for (const auto& job : jobs) {
    if (job.machine == machine) free.add(job.needs, -1);
  }
  return free;
}

bool World::is_busy(const std::string& machine) const {
  return std::ranges::find(jobs, machine, &Job::machine) != jobs.end();
}

void World::schedule() {
  std::erase_if(jobs, [&](const Job& job) {
    if (job.ends_at <= now) machines.at(job.machine).holds_results = true;
    return job.ends_at <= now;
  });
  for (auto& [name, machine] : machines) {
    machine.holds_results = machine.holds_results && keeps_results;
    if (machine.joins_at > now || machine.gate == Gate::drained) continue;
    Resources free = free_on(name);
    for (auto& job : jobs) {
      if (!job.machine.empty() || !job.placeable || !free.holds(job.needs)) continue;
      free.add(job.needs, -1);
      job.machine = name;
      job.ends_at = now + job.length;
    }
  }
}

void World::report() {
  Observation seen;
  seen.began = seen.ended = now;
  seen.why_results_stay = "no API";
  for (const auto& shape : policy_->shapes) seen.kinds.push_back({shape.name, shape.size});
  for (const auto& job : jobs) {
    if (!job.machine.empty()) continue;
    seen.demand.push_back({job.id, 1, {{seen.needs.size()}}});
    seen.needs.push_back({job.needs});
  }
  std::vector<Listed> listing;
  for (const auto& [name, machine] : machines) {
    listing.push_back({name});
    const bool joined = machine.joins_at <= now;
    if (joined || has_gates_)
      seen.members.push_back(
          {name, {}, free_on(name), machine.gate, joined, is_busy(name), machine.holds_results});
  }
  read_failed_ = blind || faulty();
  if (read_failed_)
    fleet_->observe_failed(now);
  else
    fleet_->observe(std::move(seen));
  if (faulty())
    fleet_->list_failed(0);
  else
    fleet_->listed(0, listing, now, now);
}

void World::pass() {
  auto plan = plan::make_plan(*fleet_, conditions(), now);
  fleet_->apply(plan, now);
  now += 1ms;
  for (const auto& action : plan.actions) {
    journal += plan::describe(action, *fleet_).message + "\n";
    for (const auto& name : action.workers) perform(action, name);
  }
  for (const auto& event : fleet_->take_events()) journal += event.message + "\n";
  fleet_->take_changes();
}

void World::perform(const Action& action, const std::string& name) {
  using Outcome = StartResult::Outcome;
  if (action.verb == Verb::keep) return;
  if (action.verb == Verb::resume_start) {
    fleet_->launched({name, Outcome::unknown}, now);
    return;
  }
  if (action.verb == Verb::start) {
    starts.push_back(now);
    Outcome outcome = faulty() ? Outcome::failed : Outcome::accepted;
    if (on_start) outcome = on_start(action.shape);
    // A start that fails may still have made its machine.
    if (outcome == Outcome::accepted || outcome == Outcome::failed) {
      machines[name] = {action.shape, now + boot, has_gates_ ? Gate::open : Gate::none};
    }
    if (std::ssize(machines) > policy_->max || count(action.shape) > policy_->find_shape(action.shape)->max) {
      throw Failure("started {} above a limit", name);
    }
    if (conditions().finances.room < 0) throw Failure("started {} above the budget", name);
    fleet_->launched({name, outcome, "refused"}, now);
    return;
  }
  const auto machine = machines.find(name);
  if (action.verb == Verb::stop && read_failed_) throw Failure("stopped {} while blind", name);
  if (action.verb == Verb::stop && machine != machines.end()) {
    if (is_busy(name) || machine->second.holds_results) throw Failure("stopped {} with its work", name);
    if (machine->second.gate == Gate::open) throw Failure("stopped {} without a drain", name);
  }
  if (faulty() || (on_call && !on_call(action.verb))) {
    fleet_->failed(action.verb, name, "it broke", now);
    return;
  }
  if (machine != machines.end()) {
    if (has_gates_ && action.verb == Verb::drain) machine->second.gate = Gate::drained;
    if (action.verb == Verb::admit) machine->second.gate = Gate::open;
    if (action.verb == Verb::stop) {
      machines.erase(machine);
      ++stops;
    }
  }
  fleet_->succeeded(action.verb, name, now);
}

}  // namespace ebb::test
