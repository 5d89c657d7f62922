#pragma once

#include <map>
#include <set>

#include "ebb/io/json.hpp"
#include "ebb/model/text.hpp"

// Dask's own messages, as its port and ebb's plugin carry them. Each reader throws Failure rather than guess.
namespace ebb::dask {

inline constexpr std::size_t length_size = 8;

std::string frame_message(const io::Json& message);
// How many bytes follow those that begin a message.
std::size_t read_length(std::string_view first_bytes);
// Of the bytes that follow. Frames after the first hold pickles, and are never looked at.
io::Json read_message(std::string_view bytes);

// One process, by its latest heartbeat.
struct WorkerStatus {
  std::string name;
  bool closed = false;  // it is given no task, and begins none
  bool has_nanny = false;
  double heard_at = 0;  // by the scheduler's clock
  double threads = 0;
  double executing = 0;
  double seceded = 0;
  double not_begun = 0;
  double memory = 0;
  double memory_limit = 0;
};

struct Identity {
  std::string address;
  std::map<std::string, WorkerStatus> workers;  // by address
};

Identity read_identity(const io::Json& reply);
// Of a list, or of a map's keys.
std::set<std::string> read_addresses(const io::Json& reply);
// From `get_cluster_state`: how many clients stand for a worker, a dataset, a queue or a variable.
std::int64_t read_clients_without_user(const io::Json& reply);
// From one worker's `call_stack`: whether a task is blocked in a call to its cluster.
bool read_waits_for_cluster(const io::Json& reply);
// From `get_task_prefix_states`: whether a shuffle has begun, or may at any moment.
bool read_shuffling(const io::Json& reply);

}  // namespace ebb::dask
