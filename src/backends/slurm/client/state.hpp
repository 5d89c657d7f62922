#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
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
  std::int64_t submitted_at = 0;
  std::string dependency;
  bool is_batch = true;
  bool may_requeue = true;
  std::string nodes;  // a host list, once it has been given any
  std::string required_nodes;
  std::string planned_nodes;  // by backfilling

  std::string array_id;
  std::string array_tasks;  // "1-50%2"; empty if it is no array
  std::string heterogeneous_id;

  int min_nodes = 1;
  std::int64_t cpus = 1;

  // For its cost, once it has started.
  std::optional<std::int64_t> started_at;
  std::optional<std::int64_t> ends_at;
  std::int64_t memory = 0;  // on all its nodes
  int tasks = 1;
  bool exclusive = false;
  Gres gres_per_node;
  Gres gres_per_task;
  Gres gres_per_job;
  std::string user;
  std::string account;
  std::string admin_comment;
  std::string constraint;
  std::string name;

  // The id as Slurm shows it. The plain id of an array's last task would stand for the whole array.
  [[nodiscard]] std::string shown_id() const {
    if (array_tasks.empty()) return id;
    return is_digits(array_tasks) ? array_id + "_" + array_tasks
                                  : array_id + "_[" + array_tasks.substr(0, array_tasks.find('%')) + "]";
  }
  [[nodiscard]] bool pending() const { return state == "PENDING"; }
  [[nodiscard]] bool awaits_nodes() const { return state == "CONFIGURING"; }
};

// A queue may be too long to hold.
using JobVisitor = std::function<void(Job)>;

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
  std::string weight;
  Names features;
  Names partitions;
  std::string address;
  std::string port;  // empty for SlurmdPort
  std::string reason;
  std::string extra;
  std::int64_t booted_at = 0;  // seconds since 1970, or zero

  [[nodiscard]] bool has(std::string_view flag) const { return contains(flags, flag); }
};

struct Reservation {
  std::string name;
  Names nodes;
  Names flags;
  std::int64_t begins_at = 0;  // seconds since 1970
  std::int64_t ends_at = 0;
  bool is_active = false;
};

using Record = std::map<std::string, std::string>;

struct Configuration {
  Record settings;
  std::map<std::string, Record> partitions;

  [[nodiscard]] std::string get(const std::string& key) const {
    const auto found = settings.find(key);
    return found == settings.end() || found->second == "(null)" ? "" : found->second;
  }
};

struct Activity {
  // Each changes when the nodes, or the waiting jobs, may have.
  std::string of_nodes;
  std::string of_queue;
  std::int64_t clock = 0;  // the controller's, in seconds since 1970
};

// Only what is set is changed.
struct NodeUpdate {
  std::optional<std::string> state{};
  std::optional<std::string> reason{};
  std::optional<std::string> extra{};
  std::optional<std::string> address{};
  std::optional<std::string> weight{};

  bool operator<(const NodeUpdate& other) const {
    return std::tie(state, reason, extra, address, weight) <
           std::tie(other.state, other.reason, other.extra, other.address, other.weight);
  }
};

}  // namespace ebb::slurm
