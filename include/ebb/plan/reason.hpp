#pragma once

#include <cstdint>
#include <string>

#include "ebb/model/time.hpp"

// Why things happen. `explain` has the words.
namespace ebb::plan {

enum class Cause : std::uint8_t {
  none,

  // Why a worker starts.
  for_counted_work,
  for_work,
  for_guess,  // of a dry run, at the nodes that the scheduler would pick
  for_admin,
  for_reservation,
  for_min,
  for_floor,
  for_spare,
  for_replacement,
  for_results,
  for_succession,
  for_forecast,
  for_tasks_ahead,
  for_job_ahead,

  // Why it leaves.
  told,  // in the words of its provider, or of an earlier daemon
  admin_drained,
  start_failed,
  start_unknown,
  cannot_reopen,
  retired_by_scheduler,
  powered_down,
  returned,
  lost,
  ended,
  silence,
  cluster_deleted,
  pool_drained,
  left_policy,
  outdated,
  absent,
  max_age,
  above_max,
  above_share,
  over_budget,
  makes_room,
  unneeded,
  idle_too_long,
  work_too_rare,
  no_work_expected,
  no_use_ahead,
  fenced_too_long,
  was_leaving,

  // Why its drain is called off.
  work_landed,
  drain_cannot_go_on,
  takes_results,

  // Why it stays although it is idle.
  kept_for_min,
  kept_for_floor,
  kept_for_spare,
  kept_for_forecast,
  kept_for_tasks_ahead,
  kept_for_next_graph,
  kept_for_job_ahead,
  kept_for_results,
  kept_as_successor,
  kept_for_reservation,
  kept_on_request,
  exempt,

  // What it does or waits for.
  busy,
  idle,
  idle_and_claimed,
  starting_for_work,
  starting_unneeded,
  awaits_turn,
  draining,
  stopping,
  paused,
  fenced,
  maintenance,
  leaves_last,
  leaves_when_idle,
  leaves_after_work,
  leaves_after_boot,
  leaves_once_joined,
  job_is_moving,
  drain_refused,
  results_cannot_move,
  results_have_no_taker,
  held_by_scheduler,
  held_by_list,
  held_by_lease,
  held_for_other_scheduler,
  held_as_stranger,
  held_without_drain,
};

// A cause, with what its words need.
struct Reason {
  Cause cause = Cause::none;
  std::int64_t count = 0;
  Duration time{};
  std::string detail{};

  explicit operator bool() const { return cause != Cause::none; }
  bool operator==(const Reason&) const = default;
};

// Why no worker is started for some work. Later ones are nearer to a start.
enum class Obstacle : std::uint8_t {
  none,
  no_shape,
  never_enough,
  no_node,
  shape_max,
  scaler_blind,
  unready,
  backing_off,
  cannot_record,
  pool_draining,
  not_scalable,  // something else scales its cluster, or there is nothing to make workers from
  cleaned_up,
  payer_budget,
  shared_max,
  budget,
  pool_max,
  per_minute,
  grace,
  too_brief,
  scheduler,  // nothing of ours holds it back
};

}  // namespace ebb::plan
