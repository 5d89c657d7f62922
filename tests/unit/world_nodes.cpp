// The world's scheduler where it picks nodes, as Slurm does.
#include "world.hpp"

namespace ebb::test {

// A node that is to be powered down goes once it has no job.
void World::power_down_empty_nodes() {
  for (const auto& [name, node] : scheduler.nodes()) {
    if (node->member.gate != Gate::closing || node->member.busy) continue;
    scheduler.take_down(*node);
    scheduler.set_power(*node, node->member.marked ? Power::on : Power::unsettled);
    scheduler.set_gate(*node, node->member.marked ? Gate::drained : Gate::open);
    read_at_ = std::min(read_at_, now + 300ms);
  }
}

// The prolog keeps jobs off a node until its start is known to have succeeded.
void World::join_if_ready(sim::Scheduler::Node& node) {
  const Member& member = node.member;
  const auto machine = machines.find(member.name);
  if (machine == machines.end() || !machine->second.has_booted || member.starting ||
      member.gate == Gate::drained || member.power == Power::unsettled)
    return;
  scheduler.bring_up(node);
}

void World::update_node(Verb verb, sim::Scheduler::Node& node) {
  Member& member = node.member;
  switch (verb) {
    case Verb::start:
      member.marked = member.starting = true;
      if (member.power == Power::off) scheduler.set_power(node, Power::wanted);
      break;
    case Verb::admit:
      member.starting = false;
      join_if_ready(node);
      break;
    case Verb::requeue:
    case Verb::give_up:
      scheduler.requeue(node);
      [[fallthrough]];
    case Verb::drain:
      member.marked = member.marked || verb == Verb::drain;
      if (member.gate == Gate::open) scheduler.set_gate(node, Gate::closing);
      break;
    case Verb::forget:
      member.marked = member.starting = false;
      if (member.power != Power::on) break;
      scheduler.take_down(node);
      scheduler.set_power(node, Power::unsettled);
      scheduler.set_gate(node, Gate::open);
      break;
    case Verb::switch_off:
      if (member.power == Power::unsettled) scheduler.set_power(node, Power::off);
      break;
    default:
      throw Failure("no such update of a node");
  }
}

void World::keep_up(const Action& action) {
  in_daemon(up_to(latency), [=, this] {
    const bool worked = !blind && !faulty();
    if (worked || (!blind && faulty())) {
      if (action.verb == Verb::close || action.verb == Verb::ask_plans)
        shows_plans_ = action.verb == Verb::ask_plans;
      for (const auto& [name, node] : scheduler.nodes()) {
        if (action.verb == Verb::close)
          scheduler.set_closed(*node, contains(action.workers, name));
        else if (contains(action.workers, name))
          update_node(action.verb, *node);
      }
    }
    in_daemon(up_to(latency), [=, this] {
      worked ? fleet_->upkeep_succeeded(action.verb, {}, now)
             : fleet_->upkeep_failed(action.verb, "it broke", now);
      if (!read_failed_) read_at_ = now;
    });
  });
}

}  // namespace ebb::test
