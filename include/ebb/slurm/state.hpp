#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ebb/model/resources.hpp"
#include "ebb/model/text.hpp"

// What a Slurm controller reports, free of the way that it was asked.
namespace ebb::slurm {

// Generic resources by name. A typed one counts under both "gpu" and "gpu:a100".
using Gres = decltype(Resources::named);

struct Job {
  std::string id;
  std::string state;
  std::string reason;
  Names partitions;
  std::int64_t priority = 0;
  std::optional<std::int64_t> eligible_at;  // seconds since 1970
  bool has_dependency = false;
  std::string nodes;  // a host list, once it runs

  // Once it has started.
  std::optional<std::int64_t> started_at;
  std::optional<std::int64_t> ends_at;
  std::int64_t memory = 0;  // on all its nodes
  std::string user;
  std::string account;

  std::string array_id;
  std::string array_tasks;  // "1-50%2"; empty if it is no array
  std::string heterogeneous_id;

  int min_nodes = 1;
  int max_nodes = 1;  // while it waits, Slurm's guess unless the user gave one
  std::int64_t cpus = 1;
  int tasks = 1;
  int cpus_per_task = 1;
  int min_cpus_per_node = 1;
  int tasks_per_node = 0;
  std::int64_t memory_per_cpu = 0;   // bytes
  std::int64_t memory_per_node = 0;  // with neither, it takes all
  bool exclusive = false;
  Gres gres_per_node;
  Gres gres_per_task;
  Gres gres_per_job;
  Gres cpus_per_gres;
  Gres mebibytes_per_gres;
  std::string features;
  std::string required_nodes;
  std::string excluded_nodes;
  std::string reservation;
  std::string licenses;

  [[nodiscard]] bool pending() const { return state == "PENDING"; }
};

// Whether a job in this state has let go of its nodes for good.
inline bool has_ended(std::string_view state) {
  static const Names ends{"COMPLETED", "CANCELLED", "FAILED",   "TIMEOUT",       "NODE_FAIL",
                          "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "REVOKED"};
  return contains(ends, state);
}

struct Node {
  std::string name;
  std::string state;  // "IDLE", "DOWN", ...
  Names flags;        // "DRAIN", "NOT_RESPONDING", ...
  Resources size;
  Resources used;
  int threads_per_core = 1;
  std::string weight;
  Names features;
  Names partitions;
  std::string address;
  std::string port;  // empty for SlurmdPort
  std::string reason;
  std::string extra;
  std::string reservation;  // that holds it now

  [[nodiscard]] bool has(std::string_view flag) const { return contains(flags, flag); }
};

struct Configuration {
  bool assumed = false;  // the settings were not read from the controller
  std::map<std::string, std::string> settings;
  Names partitions;
  Names exclusive_partitions;

  [[nodiscard]] std::string get(const std::string& key) const {
    const auto found = settings.find(key);
    return found == settings.end() || found->second == "(null)" ? "" : found->second;
  }
};

struct Activity {
  std::string signature;  // changes when a job or a node does
  std::int64_t jobs_ended = 0;
  std::int64_t clock = 0;  // the controller's, in seconds since 1970
};

// Only what is set is changed.
struct NodeUpdate {
  std::optional<std::string> state{};
  std::optional<std::string> reason{};
  std::optional<std::string> extra{};
  std::optional<std::string> address{};
  std::optional<std::string> weight{};
};

}  // namespace ebb::slurm
