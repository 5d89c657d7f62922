#include <fmt/core.h>

#include "ebb/explain/explain.hpp"
#include "ebb/model/units.hpp"

namespace ebb::explain {

std::string words(const plan::Reason& reason) {
  using enum plan::Cause;
  static const std::map<plan::Cause, const char*> plain{
      {for_work, "for waiting jobs"},
      {for_guess, "or whichever nodes the scheduler picks, for waiting jobs"},
      {for_tasks_ahead, "for tasks that should be ready once they are up"},
      {no_use_ahead, "the graph has no use for it any time soon"},
      {kept_for_tasks_ahead, "kept for tasks that should be ready soon"},
      {kept_for_next_graph, "kept for the next graph"},
      {for_admin, "at an admin's request"},
      {for_reservation, "for a reservation"},
      {for_replacement, "to replace another"},
      {for_results, "to take over the results of a worker that must leave"},
      {admin_drained, "an admin drained it"},
      {start_failed, "its start failed"},
      {start_unknown, "ebb was stopped before it learnt whether its start succeeded"},
      {cannot_reopen, "it cannot be put back to work"},
      {retired_by_scheduler, "its scheduler is retiring it"},
      {powered_down, "its scheduler was told to power it down"},
      {returned, "it is still there after its stop"},
      {lost, "it is lost"},
      {ended, "it has ended"},
      {silence, "its scheduler has been silent for give_up_after"},
      {cluster_deleted, "its cluster is being deleted"},
      {pool_drained, "the pool is being drained"},
      {left_policy, "it is no longer in the policy"},
      {outdated, "its size or template has changed"},
      {absent, "its scheduler no longer sees it"},
      {max_age, "it has reached max_age"},
      {above_max, "the pool is above its max"},
      {above_share, "other clusters wait for their share"},
      {over_budget, "the budget is exceeded"},
      {makes_room, "waiting work needs its place for another shape"},
      {unneeded, "no longer needed"},
      {no_work_expected, "idle, and no work is expected that it would be enough for"},
      {was_leaving, "it was on its way out when ebb last ran"},
      {work_landed, "work has landed"},
      {drain_cannot_go_on, "its drain cannot go on for now"},
      {takes_results, "it takes over the others' results, and leaves last"},
      {kept_for_min, "kept for min"},
      {kept_for_floor, "kept for a client, or for the results held"},
      {kept_for_spare, "kept as a spare"},
      {kept_as_successor, "kept to replace a worker that its provider is taking back"},
      {for_succession, "to replace what its provider is taking back"},
      {kept_for_results, "kept to hold results"},
      {kept_for_reservation, "kept for a reservation"},
      {kept_on_request, "powered up on request"},
      {exempt, "exempt from power saving"},
      {busy, "busy"},
      {idle, "idle"},
      {idle_and_claimed, "idle, and waiting work fits it"},
      {starting_for_work, "starting for waiting work"},
      {starting_unneeded, "starting, but no longer needed"},
      {awaits_turn, "waits for its turn to start"},
      {draining, "draining"},
      {stopping, "stopping"},
      {paused, "the pool is paused"},
      {fenced, "drained by someone else"},
      {maintenance, "left alone for maintenance"},
      {leaves_last, "leaves last, to hold the results"},
      {leaves_when_idle, "busy, and leaves once it is idle"},
      {leaves_after_work, "leaves once its work has ended"},
      {leaves_after_boot, "starting for a job, and leaves once that has ended"},
      {leaves_once_joined, "leaves once it has joined, and so can be drained"},
      {job_is_moving, "its job is being moved"},
      {results_cannot_move, "holds results that cannot be moved"},
      {results_have_no_taker, "holds results that no other worker can take"},
      {held_by_scheduler, "held, because the scheduler cannot be read"},
      {held_by_list, "held, because its scaler's list cannot be read"},
      {held_by_lease, "held, because this daemon does not hold the pool's lease"},
      {held_for_other_scheduler,
       "held, because it was started for another scheduler; `ebb drain` with its name stops it"},
      {held_as_stranger, "held, because it may have joined under another name"},
      {held_without_drain, "held, because it cannot be drained"},
  };
  switch (reason.cause) {
    case none:
    case told:
    case drain_refused:
      return reason.detail;
    case for_counted_work:
      return "for " + counted(reason.count, "waiting " + reason.detail);
    case for_min:
      return fmt::format("to keep min {}", reason.count);
    case for_floor:
      return "for " + reason.detail;
    case for_spare:
      return fmt::format("to keep {} spare", reason.count);
    case for_job_ahead:
      return fmt::format("for {}, which should soon be able to begin", reason.detail);
    case kept_for_job_ahead:
      return fmt::format("kept for {}, which should soon be able to begin", reason.detail);
    case for_forecast:
      return "ahead of need: " + reason.detail;
    case idle_too_long:
      return "idle for " + format_duration(reason.time);
    case work_too_rare:
      return "idle, and work that needs it is expected only every " + format_duration(reason.time);
    case fenced_too_long:
      return "drained by someone else, and empty for " + format_duration(reason.time);
    case kept_for_forecast:
      return "kept, because " + reason.detail;
    default:
      return plain.at(reason.cause);
  }
}

std::string case_for_reserve(const plan::Situation& situation, const plan::Plan& plan, std::size_t shape) {
  const forecast::Reserve& reserve = plan.forecasts.at(shape).value().reserve;
  return fmt::format(
      "work for up to {} is expected every {} over the next {}, and a boot takes {}; at wait_weight {}, "
      "being ready "
      "for it is worth {:.1f} idle workers",
      counted(reserve.workers, "worker"), format_duration(forecast::interval_of(reserve.rate)),
      format_duration(reserve.horizon), format_duration(situation.shapes[shape].forecast->boot()),
      situation.policy.shapes[shape].scale_down.wait_weight.value_or(0), reserve.worth);
}

}  // namespace ebb::explain
