#include "snapshot.hpp"

#include <unordered_set>

#include <fmt/core.h>

#include "backends/slurm/client/settings.hpp"
#include "ebb/model/hostlist.hpp"
#include "runs.hpp"

namespace ebb::slurm {
namespace {

// Earlier releases give all nodes that are powered down one weight.
constexpr int first_that_weighs_off_nodes = 2411;
constexpr Duration renew_closure_after = 1h;
// Slurm looks once a second for nodes to power down or up, and no counter shows when it has.
constexpr Duration power_poll = 300ms;

void notice_once(Observation& observation, std::string key, std::string text) {
  if (std::ranges::find(observation.notices, key, &Notice::key) != observation.notices.end()) return;
  observation.notices.push_back({std::move(key), std::move(text)});
}

void add_notices(const Node& node, const Marks& marks, Observation& observation) {
  if (const auto state = unknown_state(node)) {
    notice_once(observation, "state " + *state,
                fmt::format("{} has the state {}, which ebb does not know; such nodes are neither started "
                            "nor stopped",
                            node.name, excerpt(*state)));
  }
  if (marks.is_rival(node)) {
    notice_once(observation, "rivals",
                fmt::format("{} was started by another daemon or pool ({}), and is left alone", node.name,
                            excerpt(node.extra)));
  }
}

std::int64_t scheduler_parameter(const Configuration& configuration, std::string_view name,
                                 std::int64_t usual) {
  return std::clamp<std::int64_t>(parameter_in(configuration, "SchedulerParameters", name).value_or(usual), 0,
                                  60'000'000);
}

Duration planning_window(const Configuration& configuration) {
  return std::chrono::minutes(scheduler_parameter(configuration, "bf_window", 1440));
}

Duration scheduling_time(const Configuration& configuration) {
  const bool defers = lists(configuration, "SchedulerParameters", "defer");
  return 1500ms + std::chrono::microseconds(scheduler_parameter(configuration, "sched_min_interval", 0)) +
         std::chrono::seconds(scheduler_parameter(configuration, "batch_sched_delay", 3) + (defers ? 3 : 0));
}

Instant instant_of(const Snapshot& snapshot, std::int64_t seconds) {
  return snapshot.now.instant_of(WallTime(std::chrono::seconds(seconds)));
}

// What the reservations and the queue say of single nodes.
struct Claims {
  std::unordered_set<std::string_view> closed;
  std::unordered_map<std::string_view, std::string_view> reserved_by;
  std::unordered_map<std::string_view, Instant> reserved_from;  // the beginning that is nearest to now
  std::unordered_set<std::string> suspended;                    // such a node looks idle
  std::unordered_set<std::string> awaited;

  Claims(const Snapshot& snapshot, std::string_view closure) {
    for (const auto& reservation : snapshot.reservations) {
      if (reservation.name == closure) closed.insert(reservation.nodes.begin(), reservation.nodes.end());
      if (!reservation.name.starts_with(closure_prefix))
        add(reservation, instant_of(snapshot, reservation.begins_at), snapshot.now.instant);
    }
    for (const auto& job : snapshot.queue.placed()) {
      if (job.state != "SUSPENDED" && !job.awaits_nodes()) continue;
      for (auto& name : expand_hostlist(job.nodes))
        (job.awaits_nodes() ? awaited : suspended).insert(std::move(name));
    }
  }

  void add(const Reservation& reservation, Instant begins, Instant now) {
    // A floating one never begins.
    const bool is_for_work =
        !contains(reservation.flags, "MAINT") && !contains(reservation.flags, "TIME_FLOAT");
    for (const auto& name : reservation.nodes) {
      if (reservation.is_active) reserved_by[name] = reservation.name;
      if (!is_for_work) continue;
      Instant& from = reserved_from.try_emplace(name, begins).first->second;
      if (std::chrono::abs(begins - now) < std::chrono::abs(from - now)) from = begins;
    }
  }

  void apply_to(Member& member) const {
    member.closed = closed.contains(member.name);
    if (const auto from = reserved_from.find(member.name); from != reserved_from.end())
      member.reserved_from = from->second;
    member.awaited = member.awaited || (member.busy && awaited.contains(member.name));
    member.busy = member.busy || (member.joined && suspended.contains(member.name));
  }
};

}  // namespace

Duration closure_life(const Configuration& configuration) { return planning_window(configuration) + 24h; }

Duration short_closure_life(const Configuration& configuration) {
  return std::min<Duration>(1h, planning_window(configuration) / 2);
}

void flag_maintenance(const std::vector<Reservation>& reservations, std::vector<Node>& nodes) {
  std::unordered_set<std::string_view> names;
  for (const auto& reservation : reservations) {
    if (reservation.is_active && contains(reservation.flags, "MAINT"))
      names.insert(reservation.nodes.begin(), reservation.nodes.end());
  }
  for (auto& node : nodes) {
    if (names.contains(node.name)) node.flags.emplace_back("MAINTENANCE");
  }
}

Names partitions_of(const std::vector<Node>& nodes, const PoolNodes& pool) {
  Names partitions;
  for (const auto& node : nodes) {
    if (pool.place_of(node.name).shape == nullptr) continue;
    std::ranges::copy_if(node.partitions, std::back_inserter(partitions),
                         [&](const std::string& partition) { return !contains(partitions, partition); });
  }
  return partitions;
}

Observation observe(const Snapshot& snapshot, const PoolNodes& pool, const Marks& marks,
                    std::string_view closure) {
  const Configuration& configuration = snapshot.configuration;
  Observation observation;
  observation.nodes.scheduling_time = scheduling_time(configuration);
  observation.nodes.prefers_cheap = release_of(configuration) >= first_that_weighs_off_nodes;
  observation.nodes.wants_nodes =
      !configuration.get("ResumeProgram").empty() && has_suspend_time(configuration);
  observation.nodes.preempts =
      !configuration.get("PreemptType").empty() && !lists(configuration, "PreemptType", "none");
  observation.nodes.planning_time =
      std::chrono::seconds(scheduler_parameter(configuration, "bf_interval", 30)) + 1500ms;
  if (const Reservation* ours = snapshot.reservation(closure)) {
    const Instant end = instant_of(snapshot, ours->ends_at);
    observation.nodes.renew_closure_at = end - closure_life(configuration) + renew_closure_after;
    observation.nodes.shows_plans = end < snapshot.now.instant + planning_window(configuration);
  }

  const Claims claims(snapshot, closure);
  const std::set<std::string> exempt = exempt_nodes(configuration, snapshot.nodes);
  const bool spares_drained = lists(configuration, "SuspendExcStates", "drain");
  std::unordered_map<std::string, std::size_t> kinds;
  std::vector<Names> partitions;  // by kind
  for (const auto& node : snapshot.nodes) {
    if (node.state == "FUTURE") continue;
    const auto [shape, outdated] = pool.place_of(node.name);
    const std::string shape_name = shape != nullptr ? shape->name : "";
    const auto reserved = claims.reserved_by.find(node.name);
    const auto [kind, added] = kinds.try_emplace(
        fmt::format("{} {} {} {}\n{}\n{}\n{}", outdated, shape_name, node.size.memory, describe(node.size),
                    join(node.features, ","), join(node.partitions, ","),
                    reserved == claims.reserved_by.end() ? "" : reserved->second),
        kinds.size());
    if (added) {
      observation.kinds.push_back({shape_name, node.size, outdated});
      partitions.push_back(node.partitions);
    }
    Member& member = observation.members.emplace_back(marks.read(node));
    member.kind = kind->second;
    if (node.booted_at > 0) member.booted_at = instant_of(snapshot, node.booted_at);
    claims.apply_to(member);
    if (member.gate == Gate::fenced && spares_drained) member.exemption = Exemption::maintenance;
    if (member.exemption == Exemption::none && exempt.contains(node.name))
      member.exemption = Exemption::configured;
    // No counter shows when a job begins on nodes that have come up.
    if (member.awaited && member.joined)
      observation.stale_at = std::min(observation.stale_at, snapshot.now.instant + 1s);
    if (shape != nullptr) add_notices(node, marks, observation);
    if ((shape != nullptr || member.marked) && member.gate != Gate::fenced && node.has("POWER_DOWN") &&
        !member.busy)
      observation.stale_at = snapshot.now.instant + power_poll;
  }
  if (const Names missing = pool.missing_from(snapshot.nodes); !missing.empty()) {
    observation.notices.push_back(
        {"missing",
         fmt::format("the policy lists nodes that Slurm does not have: {}; in slurm.conf, one whose "
                     "name does not resolve while it is off needs State=CLOUD",
                     excerpt(compress_hostlist(missing)))});
  }
  const auto is_ours = [&](const std::string& node) {
    return pool.place_of(node).shape != nullptr || pool.is_dynamic(node);
  };
  add_runs(snapshot.queue.placed(), is_ours, observation);
  snapshot.queue.report(partitions, is_ours, observation);
  return observation;
}

}  // namespace ebb::slurm
