#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ebb/model/ahead.hpp"
#include "ebb/model/resources.hpp"
#include "ebb/model/time.hpp"

// What a Dask scheduler's routes say. Each reader throws Failure rather than guess.
namespace ebb::dask {

inline constexpr double pauses_at = 0.8;  // of a worker's memory, by Dask's default

struct Counts {
  std::int64_t runnable = 0;  // running, or able to
  std::int64_t held = 0;      // results
  std::int64_t workers = 0;
  std::int64_t clients = 0;
  std::optional<std::int64_t> started;  // tasks, ever; only /metrics has it
  std::int64_t connections = 0;         // of clients, ever; only newer releases count them
  std::int64_t withdrawn = 0;           // tasks that went without having begun, ever; counts.json lacks it
  std::int64_t tasks = 0;               // in any state; only counts.json has it

  // The longest mean length among the kinds of task that are not done, if all are known.
  std::optional<double> task_seconds{};

  bool operator==(const Counts&) const = default;
};

struct WorkerRow {
  std::string address;
  std::string name;
  std::int64_t threads = 0;
  std::int64_t processing = 0;  // assigned to it, running or not
  std::int64_t results = 0;
  std::int64_t memory_limit = 0;  // 0 if it has none
  Duration silent_for{};
  std::int64_t running = 0;

  Duration occupancy{};
  bool paused = false;                          // for want of memory; it then takes neither tasks nor results
  decltype(Resources::named) free_resources{};  // only the plugin tells them
  bool drained = false;                         // only the plugin and the port tell it
};

struct WorkersPage {
  std::string scheduler_address;
  std::vector<WorkerRow> rows;
};

// The runnable tasks that need the same resources.
struct TaskGroup {
  decltype(Resources::named) resources{};
  std::int64_t runnable = 0;
  std::int64_t running = 0;
  double seconds = 0;  // of work, counting each task as a second at most
};

struct State {
  Counts counts;
  WorkersPage page;
  std::vector<TaskGroup> tasks;
  std::int64_t held_bytes = 0;
  std::optional<GraphAhead> graph;  // only the plugin tells it
  bool from_plugin = false;
  bool plugin_drains = false;  // not without a token
  bool plugin_is_old = false;  // of 0.1.0, which cannot drain
};

// Of the Jupyter that `dask scheduler --jupyter` serves.
struct Notebooks {
  bool open = false;
  std::string last_activity{};
};

// Nothing if the reply is not Jupyter's, as a proxy may answer for any route.
std::optional<Notebooks> read_jupyter_status(std::string_view json);
State read_plugin_state(std::string_view json);
// Nothing if the scheduler lacks prometheus_client, in which case /metrics answers but holds no figures.
std::optional<Counts> read_metrics(std::string_view text);
Counts read_counts(std::string_view json);
std::int64_t read_held_bytes(std::string_view json);
WorkersPage read_workers_page(std::string_view html);

}  // namespace ebb::dask
