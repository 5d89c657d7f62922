#pragma once

#include "ebb/io/async.hpp"
#include "ebb/model/text.hpp"

// Units of the system's systemd, over its bus. Calls throw Failure.
namespace ebb::io {

enum class UnitJob : std::uint8_t { start, restart, stop };

struct UnitState {
  std::string activity;  // "active", "inactive", "failed", ...
  std::string result{};  // these two only of a service that has failed
  int status = 0;
};

// Returns whether the job was done, once it has ended.
Task<bool> run_unit_job(UnitJob job, std::string unit, Duration timeout);
Task<> reset_failed_unit(std::string unit);
Task<std::vector<UnitState>> read_units(Names units);
// Calls the listener whenever the state of an ebb-worker@.service changes, for as long as
// the caller holds the result.
[[nodiscard]] std::shared_ptr<void> listen_to_workers(std::function<void()> listener);

}  // namespace ebb::io
