// The world's provider, its scheduler's gates, and the safety rules.
#include "world.hpp"

namespace ebb::test {

void World::perform(const Action& action, const std::string& name) {
  if (name.starts_with("stranger")) throw Failure("touched {}, which is not ours", name);
  switch (action.verb) {
    case Verb::keep:
      break;
    case Verb::start:
      check_start(name, action.shape);
      start(name, action.shape);
      break;
    case Verb::resume_start:
      // A start that is still under way reports to whichever daemon runs when it ends.
      if (!starting_.contains(name))
        in_daemon(0s, [=, this] { fleet_->launched({name, StartResult::Outcome::unknown}, now); });
      break;
    case Verb::stop:
      check_stop(name);
      stop(name);
      break;
    default:
      tell_scheduler(action.verb, name);
  }
}

void World::check_start(const std::string& name, const std::string& shape) const {
  if (!store_.contains(name)) throw Failure("started {} before storing the intent", name);
  if (read_failed_) throw Failure("started {} while blind", name);
  int all = 1;
  int alike = 1;
  double spend = per_hour(policy_->find_shape(shape)->price.value_or(0));
  const auto add = [&](const std::string& its_shape) {
    ++all;
    alike += its_shape == shape ? 1 : 0;
    spend += per_hour(policy_->find_shape(its_shape)->price.value_or(0));
  };
  for (const auto& [other, machine] : machines) {
    if (machine.is_known && other != name) add(machine.shape);
  }
  for (const auto& [other, place] : starting_) {
    if (const auto* worker = fleet_->find(other); worker != nullptr && other != name) add(worker->shape);
  }
  if (all > limits().max || alike > policy_->find_shape(shape)->max)
    throw Failure("started {} above a limit", name);
  if (spend > budget + 1e-9) throw Failure("started {} above the budget", name);
}

void World::check_stop(const std::string& name) const {
  if (read_failed_) throw Failure("stopped {} while blind", name);
  const auto* node = scheduler.find(name);
  if (node == nullptr || !node->member.joined) return;
  const Member& member = node->member;
  if (layout_ == Layout::stock_dask) {
    // Nothing can keep one that was given up as it booted from joining just then.
    const plan::Worker& worker = *fleet_->find(name);
    if (!worker.joined() && (worker.lost || worker.has_never_joined()) && !could_have_waited(worker)) return;
  }
  if (layout_ != Layout::fixed_nodes) throw Failure("stopped {} before it had left its scheduler", name);
  if (member.gate == Gate::open) throw Failure("stopped {} without a drain", name);
  if (member.busy) throw Failure("stopped {} with its work", name);
}

bool World::could_have_waited(const plan::Worker& worker) const {
  return !worker.lost && worker.launch != Launch::failed &&
         now < worker.requested_at + worker.rules->scale_up.boot_timeout && worker.retry.failures == 0 &&
         !worker.adopted;
}

void World::start(const std::string& name, const std::string& shape) {
  using Outcome = StartResult::Outcome;
  starting_[name] = starts.size();
  if (layout_ == Layout::fixed_nodes) update_node(Verb::start, *scheduler.find(name));
  at(now + 1ms + up_to(faulty() ? 20 * latency : latency), [=, this, place = starts.size()] {
    if (!starting_.contains(name) || starting_.at(name) != place) return;
    Outcome outcome = Outcome::accepted;
    if (faulty())
      outcome = std::array{Outcome::failed, Outcome::no_capacity, Outcome::throttled}.at(random_() % 3);
    if (on_start) outcome = on_start(shape);
    // A start that fails may still have made its machine, and one that succeeds may be lost.
    if (outcome == Outcome::failed || (outcome == Outcome::accepted && !faulty())) make_machine(name, shape);
    end_start(name, outcome);
  });
  starts.push_back(now);
}

void World::end_start(const std::string& name, StartResult::Outcome outcome) {
  starting_.erase(name);
  if (fleet_) in_daemon(0s, [=, this] { fleet_->launched({name, outcome, "refused"}, now); });
}

void World::make_machine(const std::string& name, const std::string& shape) {
  if (!machines.emplace(name, Machine{shape, now, fleet_ && fleet_->find(name) != nullptr}).second) return;
  if (scheduler.find(name) == nullptr) {
    const auto kind = static_cast<std::size_t>(policy_->find_shape(shape) - policy_->shapes.data());
    scheduler.add(name, kind, Gate::open, now);
  }
  at(now + boot, [=, this, made_at = now] {
    if (!machines.contains(name) || machines.at(name).made_at != made_at || barred_.contains(name)) return;
    machines.at(name).has_booted = true;
    auto& node = *scheduler.find(name);
    layout_ == Layout::fixed_nodes ? join_if_ready(node) : scheduler.bring_up(node);
    read_at_ = now;
  });
}

void World::lose(const std::string& name) {
  const auto machine = machines.extract(name);
  if (!machine) return;
  removed_.emplace(now, std::pair(name, machine.mapped().made_at));
  auto& node = *scheduler.find(name);
  if (layout_ != Layout::fixed_nodes)
    scheduler.remove(node);
  else if (node.member.joined)
    scheduler.take_down(node);
  read_at_ = now;
}

// It goes on if the daemon is killed.
void World::stop(const std::string& name) {
  if (starting_.contains(name)) end_start(name, StartResult::Outcome::failed);
  const auto machine = machines.find(name);
  const Instant made_at = machine == machines.end() ? never : machine->second.made_at;
  if (machine != machines.end()) machine->second.is_stopping = true;
  at(now + 1ms + up_to(faulty() ? 20 * latency : latency), [=, this, daemon = daemons_] {
    const bool worked = !faulty() && (!on_call || on_call(Verb::stop));
    if (const auto found = machines.find(name); found != machines.end() && found->second.made_at == made_at) {
      found->second.is_stopping = false;
      // It may succeed without effect, and fail after its effect.
      if (worked != (fault_rate > 0 && chance(fault_rate / 2))) {
        ++stops;
        lose(name);
      } else if (worked) {
        found->second.is_known = false;
      }
    }
    if (daemon == daemons_) in_daemon(0s, [=, this] { settle(Verb::stop, name, worked); });
  });
}

void World::tell_scheduler(Verb verb, const std::string& name) {
  in_daemon(up_to(latency), [=, this] {
    const bool worked = !blind && !faulty() && (!on_call || on_call(verb));
    auto* node = scheduler.find(name);
    const bool is_member = node != nullptr && (node->member.joined || layout_ == Layout::fixed_nodes);
    if (verb == Verb::drain && worked && !is_member && layout_ == Layout::dask_with_plugin)
      barred_.insert(name);
    bool refused = false;
    if (is_member && (worked || (!blind && faulty()))) {
      if (layout_ == Layout::fixed_nodes) {
        update_node(verb, *node);
      } else if (verb != Verb::forget) {
        scheduler.set_gate(*node, verb == Verb::drain ? Gate::drained : Gate::open);
        refused = verb == Verb::drain && !node->member.busy && !hand_over(*node);
      }
    }
    in_daemon(up_to(latency), [=, this] {
      refused&& worked ? fleet_->drain_refused({name}, now) : settle(verb, name, worked);
    });
  });
}

// Returns whether the node has left.
bool World::hand_over(sim::Scheduler::Node& node) {
  if (node.member.holds_results) {
    const auto heir = std::ranges::find_if(scheduler.nodes(), [](const auto& entry) {
      return entry.second->member.joined && entry.second->member.gate <= Gate::open;
    });
    if (heir == scheduler.nodes().end()) {
      scheduler.set_gate(node, Gate::open);
      return false;
    }
    heir->second->member.holds_results = true;
  }
  scheduler.take_down(node);
  return true;
}

void World::settle(Verb verb, const std::string& name, bool worked) {
  worked ? fleet_->succeeded(verb, name, now) : fleet_->failed(verb, name, "it broke", now);
  if (!read_failed_) read_at_ = now;
}

// As things were a while ago, with the calls that are under way.
std::vector<Listed> World::listing() {
  const Instant then = now - up_to(list_lag);
  std::map<std::string, Listed> all{{"stranger", {"stranger"}}};
  for (auto gone = removed_.upper_bound(then); gone != removed_.end(); ++gone) {
    if (gone->second.second <= then) all[gone->second.first] = {gone->second.first};
  }
  for (const auto& [name, place] : starting_) all[name] = {.name = name, .provisional = true};
  for (const auto& [name, machine] : machines) {
    if (!machine.is_stopping && chance(omission_rate)) continue;
    if (machine.made_at <= then || machine.is_stopping)
      all[name] = {.name = name, .provisional = machine.made_at > then, .stopping = machine.is_stopping};
  }
  std::vector<Listed> listed;
  for (auto& [name, entry] : all) listed.push_back(std::move(entry));
  return listed;
}

}  // namespace ebb::test
