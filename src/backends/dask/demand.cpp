#include "demand.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace ebb::dask {

TaskGroup estimate_tasks(const Counts& counts, const WorkersPage& page) {
  TaskGroup tasks{.runnable = counts.runnable};
  Duration occupancy{};
  std::int64_t assigned = 0;
  for (const auto& row : page.rows) {
    tasks.running += row.running;
    assigned += row.processing;
    occupancy += row.occupancy;
  }
  double each = counts.task_seconds.value_or(1);
  // Older releases tell a task's length only through the workers' occupancy, in which an unknown one is 0.5
  // s.
  if (!counts.task_seconds && assigned > 0 && occupancy > 0s && occupancy / assigned < 100ms)
    each = to_seconds(occupancy / assigned);
  tasks.seconds = static_cast<double>(counts.runnable) * std::min(1.0, each);
  return tasks;
}

void add_demand(const std::vector<TaskGroup>& tasks, Observation& observation) {
  for (const auto& group : tasks) {
    // A thread for each task, or for each second of work where they are shorter. Waiting and running add up
    // to one reading of the total, so a task that starts between two requests counts once.
    const auto threads =
        std::min(static_cast<double>(group.runnable), std::max(1.0, std::ceil(group.seconds)));
    const double waiting = std::min<double>(threads - static_cast<double>(group.running), unbounded);
    if (waiting < 1) continue;
    std::string id = "tasks";
    for (const auto& [name, amount] : group.resources) id += fmt::format(" {}={}", excerpt(name, 40), amount);
    observation.demand.push_back({std::move(id), static_cast<int>(waiting), {observation.needs.size()}});
    observation.needs.push_back({.per_piece = {one_core, 0, group.resources}});
  }
  // Tasks that any worker can run should not take the room of those that need a special one.
  std::ranges::stable_partition(observation.demand,
                                [](const Demand& demand) { return demand.id != "tasks"; });
}

int workers_for_results(const policy::Pool& pool, const std::vector<WorkerRow>& rows, std::int64_t held_bytes,
                        int ours) {
  double room = 0;
  for (const auto& row : rows) {
    if (row.memory_limit == 0) return 0;
    room += fullest * static_cast<double>(row.memory_limit);
  }
  std::int64_t largest = 0;
  for (const auto& shape : pool.shapes) largest = std::max(largest, shape.size.memory);
  if (largest == 0 || held_bytes == 0) return 0;
  const double more =
      std::ceil((static_cast<double>(held_bytes) - room) / (fullest * static_cast<double>(largest)));
  const int needed = static_cast<int>(std::clamp(ours + more, 0.0, 1e9));
  // The last holder of results stays anyway.
  return needed > 1 || more > 0 ? needed : 0;
}

}  // namespace ebb::dask
