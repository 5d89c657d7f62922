#include "power.hpp"

#include <set>

#include "ebb/model/failure.hpp"
#include "ebb/model/hostlist.hpp"
#include "requeue.hpp"

namespace ebb::slurm {
namespace {

constexpr Duration longest_power_cycle = 5s;

// Slurm would not get round to powering such a node down.
bool is_stuck_on_its_way_down(const Node& node) {
  return node.has("POWER_DOWN") && node.has("DRAIN") && !has_jobs(node) &&
         (node.has("POWERING_UP") || node.state == "UNKNOWN");
}

// Slurm has yet to take up a request to power it up. That would outlast both a registration and a power down.
bool is_asked_for(const Node& node) { return node.has("POWER_UP") && node.has("POWERED_DOWN"); }

NodeUpdate push_down(const Node& node) {
  if (node.has("POWERING_UP")) return {.state = "power_down_force"};
  return {.state = "down", .reason = node.reason.empty() ? off_reason : node.reason};
}

}  // namespace

Task<> apply(std::shared_ptr<Controller> controller, Updates updates) {
  for (auto& entry : updates) co_await controller->update(std::move(entry.second), entry.first);
}

Task<std::vector<Node>> PowerControl::read(Names names) {
  // For one node Slurm sends only that. For more it sends all in any case.
  std::vector<Node> nodes;
  try {
    if (names.size() == 1) nodes = co_await controller_->nodes(names);
  } catch (const Silence&) {
    throw;
  } catch (const Failure&) {
    nodes.clear();  // scontrol does not say plainly that there is no such node
  }
  if (nodes.empty()) nodes = co_await controller_->nodes(Names());
  const std::set<std::string> wanted(names.begin(), names.end());
  std::erase_if(nodes, [&](const Node& node) { return !wanted.contains(node.name); });
  co_return nodes;
}

Task<std::vector<Job>> PowerControl::jobs_on(Names names) {
  const std::set<std::string> wanted(names.begin(), names.end());
  std::vector<Job> jobs;
  const JobVisitor keep = [&](Job job) {
    if (job.pending() || has_ended(job.state)) return;
    const Names nodes = expand_hostlist(job.nodes);
    if (std::ranges::any_of(nodes, [&](const auto& name) { return wanted.contains(name); }))
      jobs.push_back(std::move(job));
  };
  co_await controller_->jobs(keep);
  co_return jobs;
}

Task<> PowerControl::power_up(Names names) {
  Updates updates;
  Names asked_for;
  std::vector<Node> nodes = co_await read(std::move(names));
  for (const auto& node : nodes) {
    NodeUpdate update{.extra = marks_.text_of({.starting = marks_.machines() == Operator::ebb})};
    if (!is_booting(node)) update.state = "power_up";
    if (update.state || is_asked_for(node)) asked_for.push_back(node.name);
    updates[update].push_back(node.name);
  }
  co_await apply(controller_, std::move(updates));
  for (Duration pause = 100ms; !asked_for.empty() && pause < longest_power_cycle; pause += pause / 2) {
    co_await io::sleep_for(pause);
    nodes = co_await read(asked_for);
    if (std::ranges::none_of(nodes, is_asked_for)) break;
  }
}

Task<> PowerControl::admit(std::vector<runtime::Admission> workers) {
  std::map<std::string, std::string> addresses;
  Names names;
  for (const auto& worker : workers) addresses[names.emplace_back(worker.name)] = worker.address;
  Updates updates;
  const std::vector<Node> nodes = co_await read(std::move(names));
  for (const auto& node : nodes) {
    const Mark mark{addresses[node.name], false, marks_.on(node).value_or(Mark()).leaving};
    NodeUpdate update{.extra = marks_.text_of(mark)};
    if (!mark.address.empty()) update.address = mark.address;
    updates[update].push_back(node.name);
  }
  co_await apply(controller_, std::move(updates));
}

std::optional<NodeUpdate> PowerControl::step_down(const Node& node) const {
  const Gate gate = marks_.read(node).gate;
  if (gate == Gate::drained || marks_.is_rival(node)) return std::nullopt;
  Mark mark = marks_.on(node).value_or(Mark());
  if (node.has("POWERING_DOWN")) {
    const std::string reason = marks_.owes_drain(node) || (node.has("DRAIN") && has_foreign_reason(node))
                                   ? node.reason
                                   : stopping_reason;
    return NodeUpdate{.state = "drain", .reason = reason, .extra = marks_.text_of(mark)};
  }
  if (is_stuck_on_its_way_down(node)) return push_down(node);
  if ((node.has("POWER_DOWN") && node.has("DRAIN")) || is_asked_for(node)) return std::nullopt;
  // An admin's own request to power down leaves no drain behind.
  mark.leaving = !node.has("POWER_DOWN");
  NodeUpdate update{.state = "power_down_asap", .extra = marks_.text_of(mark)};
  const bool is_admins =
      has_foreign_reason(node) && (node.has("DRAIN") || node.state == "DOWN") && !node.has("INVALID_REG");
  if (!is_admins) update.reason = stopping_reason;
  return update;
}

Task<> PowerControl::power_down(Names names) {
  Updates updates;
  const std::vector<Node> nodes = co_await read(std::move(names));
  for (const auto& node : nodes) {
    if (const auto update = step_down(node)) updates[*update].push_back(node.name);
  }
  co_await apply(controller_, std::move(updates));
}

Task<Names> PowerControl::requeue(Names names, Interactive interactive) {
  Names kept;
  std::vector<Job> jobs = co_await jobs_on(names);
  for (const auto& job : jobs) {
    // Without the prolog, Slurm lets a batch job begin once the first of its nodes is up.
    const bool must_stay =
        job.awaits_nodes() ? !job.is_batch && interactive == Interactive::keep : job.state == "RUNNING";
    if (!must_stay) continue;
    for (auto& name : expand_hostlist(job.nodes)) {
      if (std::erase(names, name) > 0) kept.push_back(std::move(name));
    }
  }
  if (names.empty()) co_return kept;

  Updates updates;
  std::vector<Node> nodes = co_await read(names);
  for (const auto& node : nodes) {
    if (is_asked_for(node) || node.has("POWERING_DOWN")) continue;
    NodeUpdate update{.state = "power_down_asap", .reason = marks_.on(node) ? stopping_reason : off_reason};
    if (node.has("DRAIN") && has_foreign_reason(node) && !node.has("INVALID_REG")) {
      update.reason.reset();
      update.extra = marks_.text_of({.leaving = true});
    }
    updates[update].push_back(node.name);
  }
  co_await apply(controller_, std::exchange(updates, Updates()));

  // No more can land now.
  jobs = co_await jobs_on(names);
  std::set<std::string> occupied;
  std::vector<Job> movable;
  for (const auto& job : jobs) {
    if (job.awaits_nodes() && job.is_batch) {
      movable.push_back(job);
    } else if (!job.awaits_nodes() || interactive == Interactive::keep) {
      for (auto& name : expand_hostlist(job.nodes)) occupied.insert(std::move(name));
    }
  }
  std::erase_if(names, [&](const std::string& name) { return occupied.contains(name); });
  const std::function<Task<>()> fail_nodes = [&] { return force_down(names); };
  co_await send_back(controller_, std::move(movable), fail_nodes);
  // Only an update of a node makes Slurm look at the queue again at once.
  const NodeUpdate unchanged{.weight = nodes.empty() ? "" : nodes.front().weight};
  if (!nodes.empty()) co_await controller_->update(Names(1, nodes.front().name), unchanged);
  co_return kept;
}

Task<> PowerControl::force_down(Names names) {
  if (names.empty()) co_return;
  Updates updates;
  const NodeUpdate force{.state = "power_down_force"};
  const std::vector<Node> nodes = co_await read(std::move(names));
  for (const auto& node : nodes) {
    const Member member = marks_.read(node);
    // Its job may begin at any moment, if it has come up after all.
    if (!is_asked_for(node) && (!member.joined || member.starting)) updates[force].push_back(node.name);
  }
  co_await apply(controller_, std::move(updates));
}

Task<> PowerControl::forget(Names names) {
  std::vector<Node> nodes = co_await read(std::move(names));
  std::erase_if(nodes, [&](const Node& node) { return marks_.is_rival(node); });
  Names awaited;
  for (const auto& node : nodes) {
    if (has_jobs(node) && !is_booting(node)) awaited.push_back(node.name);
  }
  if (!awaited.empty()) {
    std::vector<Job> jobs = co_await jobs_on(std::move(awaited));
    std::erase_if(jobs, [](const Job& job) { return !job.awaits_nodes() || !job.is_batch; });
    co_await send_back(controller_, std::move(jobs));
  }
  Updates updates;
  for (const auto& node : nodes) {
    NodeUpdate update{.extra = ""};
    const bool is_admins = has_foreign_reason(node) && node.has("DRAIN") && !node.has("INVALID_REG");
    const bool is_clear = is_booting(node) || marks_.machines() == Operator::slurm ||
                          (node.has("POWERED_DOWN") && !node.has("DRAIN") && !node.has("POWER_DOWN"));
    if (!is_clear) {
      // Setting it down requeues the jobs that were lost with its machine.
      update.state = is_powered_down(node) ? "drain" : "down";
      update.reason = is_admins ? node.reason : off_reason;
    }
    updates[update].push_back(node.name);
  }
  co_await apply(controller_, std::move(updates));
}

Task<> PowerControl::switch_off(Names names) {
  Updates updates;
  const std::vector<Node> nodes = co_await read(std::move(names));
  for (const auto& node : nodes) {
    if (marks_.read(node).power != Power::unsettled) continue;
    NodeUpdate update{.state = "power_down_asap", .reason = off_reason};
    if (is_powered_down(node))
      update = {.state = "resume"};
    else if (is_stuck_on_its_way_down(node))
      update = push_down(node);
    else if (node.has("POWER_DOWN"))
      continue;
    updates[update].push_back(node.name);
  }
  co_await apply(controller_, std::move(updates));
}

}  // namespace ebb::slurm
