#include "marks.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace ebb::slurm {
namespace {

constexpr std::string_view mark_prefix = "ebb:started ";
constexpr std::string_view address_key = "address=";

const Names working_states{"ALLOCATED", "MIXED", "COMPLETING"};
const Names other_states{"IDLE", "DOWN", "UNKNOWN", "FUTURE"};
const Names harmless_flags{
    "DRAIN",           "NOT_RESPONDING",   "COMPLETING",     "RESERVED",    "PLANNED",      "CLOUD",
    "DYNAMIC",         "DYNAMIC_NORM",     "DYNAMIC_FUTURE", "PERFCTRS",    "POWERED_DOWN", "POWERING_UP",
    "POWERING_DOWN",   "POWER_DOWN",       "POWER_UP",       "POWER_DRAIN", "BLOCKED",      "DEGRADED",
    "POWER_DOWN_ASAP", "POWER_DOWN_FORCE", "FAIL",           "INVALID_REG"};
const Names maintenance_flags{"MAINTENANCE", "MAINT", "REBOOT_REQUESTED", "REBOOT_ISSUED"};
// What Slurm itself writes on a node that is simply not there.
const Names absence_reasons{"",
                            "Not responding",
                            "Node unexpectedly rebooted",
                            "ResumeTimeout reached",
                            "slurmd shutdown",
                            "POWER_DOWN_ASAP"};

std::optional<std::string> maintenance_of(const Node& node) {
  const auto flag = std::ranges::find_first_of(node.flags, maintenance_flags);
  if (flag == node.flags.end()) return std::nullopt;
  return flag->starts_with("MAINT") ? "it is in a maintenance reservation" : "it is being rebooted";
}

}  // namespace

bool has_jobs(const Node& node) {
  // Slurm ends the jobs of a node that it sets down, but they stay "completing" until the node answers again.
  return node.state != "DOWN" &&
         (node.used.millicores > 0 || contains(working_states, node.state) || node.has("COMPLETING"));
}

bool is_booting(const Node& node) {
  if (node.has("POWERING_UP")) return true;
  return node.has("POWERED_DOWN") && !node.has("POWERING_DOWN") && (node.has("POWER_UP") || has_jobs(node));
}

bool is_powered_down(const Node& node) {
  return (node.has("POWERING_DOWN") || node.has("POWERED_DOWN")) && !node.has("POWER_DOWN") &&
         !is_booting(node);
}

bool has_foreign_reason(const Node& node) {
  return !node.reason.starts_with("ebb: ") && !contains(absence_reasons, node.reason);
}

std::optional<std::string> unknown_state(const Node& node) {
  if (!contains(working_states, node.state) && !contains(other_states, node.state)) return node.state;
  for (const auto& flag : node.flags) {
    if (!contains(harmless_flags, flag) && !contains(maintenance_flags, flag)) return flag;
  }
  return std::nullopt;
}

Marks::Marks(const std::string& owner, const std::string& pool, Operator machines)
    : signature_(fmt::format("{}owner={} pool={}", mark_prefix, owner, pool)), machines_(machines) {}

std::optional<Mark> Marks::on(const Node& node) const {
  if (node.extra != signature_ && !node.extra.starts_with(signature_ + " ")) return std::nullopt;
  Mark mark;
  for (const auto word : words(std::string_view(node.extra).substr(signature_.size()))) {
    if (word.starts_with(address_key)) mark.address = word.substr(address_key.size());
    mark.starting = mark.starting || word == "starting";
    mark.leaving = mark.leaving || word == "leaving";
  }
  return mark;
}

std::string Marks::text_of(const Mark& mark) const {
  std::string text = signature_;
  if (!mark.address.empty()) text += fmt::format(" {}{}", address_key, mark.address);
  return text + (mark.starting ? " starting" : "") + (mark.leaving ? " leaving" : "");
}

bool Marks::is_rival(const Node& node) const { return node.extra.starts_with(mark_prefix) && !on(node); }

bool Marks::owes_drain(const Node& node) const {
  return on(node).value_or(Mark()).leaving && has_foreign_reason(node) && !node.has("DRAIN");
}

std::optional<std::string> Marks::fence_on(const Node& node) const {
  if (const auto maintenance = maintenance_of(node)) return maintenance;
  if (node.has("FAIL") || (node.has("INVALID_REG") && node.reason != off_reason))
    return node.reason.empty() ? "it has failed" : node.reason;
  // As it starts, the controller does not know whether the node has a machine.
  if (node.state == "UNKNOWN" && node.flags.empty() && !on(node)) return "Slurm has yet to hear from it";
  const bool is_out = node.has("DRAIN") || node.state == "DOWN";
  if (is_out && has_foreign_reason(node)) return node.reason;
  return std::nullopt;
}

Power Marks::power_of(const Node& node) const {
  if (is_booting(node)) return Power::wanted;
  const bool is_plain = !node.has("DRAIN") && node.state != "DOWN" && !node.has("POWERING_DOWN");
  if (is_powered_down(node) && (is_plain || (fence_on(node) && !on(node) && node.has("DRAIN"))))
    return Power::off;
  if (machines_ == Operator::slurm && is_powered_down(node)) return Power::unsettled;
  if (on(node) || has_jobs(node) || node.reason == stopping_reason) return Power::on;
  // Whoever else had it powered down, it may have a machine.
  if (node.has("POWERING_DOWN") && node.reason != off_reason) return Power::on;
  const bool is_silent = node.state == "DOWN" || node.has("NOT_RESPONDING") || is_powered_down(node);
  if (!is_silent) return Power::on;
  const bool is_held_by_another = has_foreign_reason(node) && fence_on(node);
  return is_held_by_another || maintenance_of(node) ? Power::off : Power::unsettled;
}

// A registration lifts POWERING_DOWN, so it takes a drain too to keep jobs off a machine that is stopping.
bool Marks::is_stoppable(const Node& node) const {
  if (!is_powered_down(node)) return false;
  if (machines_ == Operator::slurm) return !node.has("POWERING_DOWN") || !owes_drain(node);
  return node.has("DRAIN") && (on(node) || node.reason == stopping_reason);
}

Member Marks::read(const Node& node) const {
  const std::optional<Mark> mark = on(node);
  Member member{node.name};
  member.free = node.size;
  member.free.add(node.used, -1);
  member.power = power_of(node);
  member.marked = mark || (machines_ == Operator::slurm && member.power == Power::wanted);
  if (machines_ == Operator::slurm && is_powered_down(node)) member.marked = false;
  member.starting = mark && mark->starting;
  member.busy = has_jobs(node);
  member.awaited = member.busy && member.power == Power::wanted;
  member.rejected = node.has("INVALID_REG");
  member.joined = member.power == Power::on && !member.rejected && !node.has("POWERING_DOWN") &&
                  !node.has("POWERED_DOWN") &&
                  (member.busy || (node.state == "IDLE" && !node.has("NOT_RESPONDING")));
  if (maintenance_of(node)) member.exemption = Exemption::maintenance;

  std::optional<std::string> fence = fence_on(node);
  if (const auto state = unknown_state(node)) {
    member.busy = true;
    member.power = Power::on;
    fence = "its state is " + *state;
  } else if (is_rival(node)) {
    member.power = Power::on;
    fence = "it is marked '" + node.extra + "'";
  } else if (is_stoppable(node) && (machines_ == Operator::ebb || !fence || mark)) {
    member.gate = Gate::drained;
    return member;
  } else if (node.has("POWER_DOWN") || (node.has("POWERING_DOWN") && member.power == Power::on)) {
    member.gate = Gate::closing;
    return member;
  }
  member.gate = fence ? Gate::fenced : Gate::open;
  if (fence) member.note = excerpt(*fence);
  // Whatever was done to it was done to stop it.
  if (!fence && member.power == Power::on && node.has("DRAIN")) member.gate = Gate::closing;
  return member;
}

}  // namespace ebb::slurm
