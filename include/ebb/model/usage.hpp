#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ebb/model/time.hpp"

namespace ebb {

// What a cluster as a whole is doing, as its scheduler tells it.
struct Usage {
  std::int64_t running = 0;
  std::int64_t waiting = 0;
  bool holds_results = false;
  bool has_clients = false;
  bool counts_activity = false;  // the signature changes even for a task that nobody saw
  std::string signature;
};

// The first that applies counts.
enum class Use : std::uint8_t { busy, holding, stuck, connected, empty };

std::string_view name_of(Use use);

// How far the deletion of a cluster has come. The store holds these as numbers.
enum class Removal : std::uint8_t { none, done, begun };

// How long a cluster has been left alone. Only time in which ebb could tell is counted.
struct UsageTimers {
  Use use = Use::busy;
  std::string signature;
  Duration unchanged_for{};
  Duration silent_for{};
  Removal removal = Removal::none;
};

}  // namespace ebb
