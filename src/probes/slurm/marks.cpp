#include "marks.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace ebb::probes::slurm {
namespace {

constexpr std::string_view mark_prefix = "ebb:started ";
constexpr std::string_view address_key = " address=";

const Names working_states{"ALLOCATED", "MIXED", "COMPLETING"};
const Names other_states{"IDLE", "DOWN", "UNKNOWN", "FUTURE"};
const Names harmless_flags{
    "DRAIN",        "NOT_RESPONDING", "COMPLETING",      "RESERVED",        "MAINTENANCE",    "MAINT",
    "PLANNED",      "CLOUD",          "DYNAMIC",         "DYNAMIC_NORM",    "DYNAMIC_FUTURE", "PERFCTRS",
    "POWERED_DOWN", "POWERING_UP",    "POWERING_DOWN",   "POWER_DOWN",      "POWER_UP",       "POWER_DRAIN",
    "BLOCKED",      "DEGRADED",       "POWER_DOWN_ASAP", "POWER_DOWN_FORCE"};
const Names fencing_flags{"FAIL", "INVALID_REG", "REBOOT_REQUESTED", "REBOOT_ISSUED"};
// What Slurm itself writes on a node that is simply not there.
const Names absence_reasons{"", "Not responding", "Node unexpectedly rebooted", "ResumeTimeout reached",
                            "slurmd shutdown"};

bool is_booting(const Node& node) {
  return node.has("POWER_UP") || node.has("POWERING_UP") || (node.has("POWERED_DOWN") && is_powered(node));
}

}  // namespace

bool is_powered(const Node& node) {
  return node.has("POWER_UP") || node.has("POWERING_UP") || node.used.millicores > 0 ||
         (!node.has("POWERED_DOWN") && !node.has("POWERING_DOWN"));
}

Marks::Marks(const std::string& owner, const std::string& pool, bool power_saving)
    : started_(fmt::format("{}owner={} pool={}", mark_prefix, owner, pool)),
      draining_("ebb: draining for " + pool),
      naming_(owner, pool),
      power_saving_(power_saving) {}

std::string Marks::started(const std::string& address) const {
  return address.empty() ? started_ : fmt::format("{}{}{}", started_, address_key, address);
}

bool Marks::is_marked(const Node& node) const {
  return node.extra.substr(0, node.extra.find(address_key)) == started_;
}

bool Marks::is_rival(const Node& node) const {
  return node.extra.starts_with(mark_prefix) && !is_marked(node);
}

std::optional<std::string> Marks::address_on(const Node& node) const {
  if (!is_marked(node) || node.extra.size() == started_.size()) return std::nullopt;
  return node.extra.substr(started_.size() + address_key.size());
}

std::optional<std::string> Marks::unknown_state(const Node& node) {
  if (!contains(working_states, node.state) && !contains(other_states, node.state)) return node.state;
  for (const auto& flag : node.flags) {
    if (!contains(harmless_flags, flag) && !contains(fencing_flags, flag)) return flag;
  }
  return std::nullopt;
}

std::optional<std::string> Marks::fence_on(const Node& node) const {
  if (const auto state = unknown_state(node)) return "its state is " + *state;
  if (is_rival(node)) return "it is marked '" + node.extra + "'";
  for (const auto& flag : fencing_flags) {
    if (node.has(flag)) return node.reason.empty() ? flag : node.reason;
  }
  if (power_saving_ && node.has("POWERING_DOWN")) return "Slurm is powering it down";
  if (node.reason == off || node.reason == draining_) return std::nullopt;
  if (node.has("DRAIN") || (node.state == "DOWN" && !contains(absence_reasons, node.reason)))
    return node.reason;
  return std::nullopt;
}

Member Marks::read(const Node& node, bool has_job) const {
  Member member{node.name};
  member.free = node.size;
  member.free.add(node.used, -1);
  member.marked = power_saving_ ? is_powered(node) : is_marked(node);
  member.busy =
      has_job || node.used.millicores > 0 || contains(working_states, node.state) || node.has("COMPLETING");
  // Slurm ends the jobs of a node that it sets down, but they stay "completing" until the node answers again.
  if (node.state == "DOWN") member.busy = false;
  if (unknown_state(node)) member.busy = true;
  member.joined = member.busy || (node.state == "IDLE" && !node.has("NOT_RESPONDING") && is_powered(node) &&
                                  !is_booting(node));

  const bool switched_off = !member.joined && !member.marked;
  if (const auto fence = fence_on(node)) {
    member.gate = Gate::fenced;
    member.note = excerpt(*fence);
  } else if (!node.has("DRAIN")) {
    // Slurm ends the jobs of a node that is drained while it powers up, so such a node has no gate to close.
    member.gate = is_booting(node) && (power_saving_ || member.busy) ? Gate::none : Gate::open;
  } else {
    member.gate =
        node.reason == draining_ && !(switched_off && node.state == "DOWN") ? Gate::drained : Gate::parked;
  }
  if (power_saving_) {
    if (switched_off && member.gate != Gate::fenced) member.gate = Gate::parked;
    return member;
  }
  const bool parked = member.gate == Gate::parked && node.state == "DOWN";
  // Slurm takes a node's address from slurm.conf again whenever it rereads that.
  const bool misaddressed = address_on(node).value_or(node.address) != node.address;
  // Slurm gives no job to a node that has registered itself until some update, such as its mark, prompts it.
  member.needs_repair =
      misaddressed || (is_dynamic(node.name) && member.joined && !member.marked && !is_rival(node));
  member.needs_parking = switched_off && !parked && member.gate != Gate::fenced;
  return member;
}

}  // namespace ebb::probes::slurm
