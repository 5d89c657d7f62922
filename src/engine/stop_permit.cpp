// Every way in which a worker can come to be stopped. A stop needs a StopPermit, and only this file makes
// one:
//
//   with an IdleProof, from a fresh read that began after the last call about the worker, which shows that
//     1. ebb has drained it, and it has no work and can get none, or
//     2. it is a node that its scheduler has powered down, or that never came up for its job;
//   with a Waiver, because
//     3. its provider says that it has ended,
//     4. its cluster is being deleted, and it runs nothing, or
//     5. its scheduler has been silent for `give_up_after`.
//
// A stop that has had to wait for its turn is made only if one of these still holds by the latest read.
#include "stop_permit.hpp"

#include "fleet.hpp"

namespace ebb::engine {
namespace {

using plan::Cause;

bool is_drained_and_empty(const Fleet& fleet, const Worker& worker) {
  const auto* draining = std::get_if<Draining>(&worker.state);
  if (worker.in_service() || (draining != nullptr && !draining->has_taken_hold)) return false;
  const bool has_yet_to_leave = fleet.observation.drain_removes() && worker.joined();
  return !worker.has_work() && worker.gate() != Gate::open && !has_yet_to_leave &&
         cause_to_hold(fleet, worker) == Cause::none;
}

bool is_down(const Fleet& fleet, const Worker& node, Instant now) {
  if (node.member == nullptr || node.is_powered_down() || (node.gate() == Gate::drained && !node.busy()))
    return true;
  // Nothing runs on a node that is not up, and its job is to wait for its next machine.
  // One that has been admitted could come up and begin its job at any moment.
  const bool is_barred =
      node.start.has_failed && (node.is_marked_starting() || node.start.launch == Launch::failed);
  return node.holds_up_a_job() && (is_barred || node.is<Stopping>()) &&
         fleet.experience.health.remedy_for(node.name, *node.rules, now) == plan::Remedy::start;
}

// The read that found the cluster abandoned may be the last that its scheduler answers, and the admin's
// `cleanup` has given up its results. A worker that can still be drained is.
bool goes_with_its_cluster(const Fleet& fleet, const Worker& worker) {
  return fleet.usage.found_abandoned() && !worker.busy() &&
         (fleet.blind() || worker.holds_results() || !worker.joined() || !fleet.observation.drain_removes());
}

bool may_be_a_stranger(const Fleet& fleet, const Worker& worker) {
  return worker.may_yet_join() && worker.member == nullptr &&
         fleet.stranger_working_since > worker.requested_at;
}

bool is_about_to_join(const Fleet& fleet, const Worker& worker) {
  // One that was found running may as well have left already.
  if (worker.origin == Origin::adopted && worker.provider->settings->stops_at_once &&
      fleet.observation.demand.empty())
    return false;
  return worker.may_yet_join() && !worker.is<Stopping>() && !worker.start.is_stalled &&
         fleet.observation.began < worker.boot_deadline();
}

}  // namespace

std::optional<Waiver> find_waiver(const Fleet& fleet, const Worker& worker) {
  if (worker.presence.has_ended()) return Waiver(Cause::ended);
  if (goes_with_its_cluster(fleet, worker)) return Waiver(Cause::cluster_deleted);
  if (fleet.blind() && fleet.usage.has_given_up(*fleet.policy) && worker.provider->sight == Sight::known)
    return Waiver(Cause::silence);
  return std::nullopt;
}

bool looks_idle(const Fleet& fleet, const Worker& worker, Instant now) {
  if (fleet.blind() || fleet.observation.began < worker.calls.settled_at) return false;
  return fleet.picks_nodes() ? is_down(fleet, worker, now) : is_drained_and_empty(fleet, worker);
}

std::optional<IdleProof> prove_idle(const Fleet& fleet, const Worker& worker, Instant now) {
  if (now - fleet.observation.ended > freshness || !looks_idle(fleet, worker, now)) return std::nullopt;
  return IdleProof();
}

Cause cause_to_hold(const Fleet& fleet, const Worker& worker) {
  if (may_be_a_stranger(fleet, worker)) return Cause::held_as_stranger;
  const Drain drain = fleet.observation.drain;
  if (drain == Drain::closes || drain == Drain::removes_and_bars || no_work_can_reach(fleet, worker))
    return Cause::none;
  if (worker.joined()) return drain == Drain::impossible ? Cause::held_without_drain : Cause::none;
  return is_about_to_join(fleet, worker) ? Cause::leaves_once_joined : Cause::none;
}

bool no_work_can_reach(const Fleet& fleet, const Worker& worker) {
  const auto& usage = fleet.observation.usage;
  return usage && !usage->has_clients && usage->running == 0 && usage->waiting == 0 &&
         worker.provider->settings->stops_at_once;
}

}  // namespace ebb::engine
