#pragma once

#include <optional>
#include <string>

#include "ebb/model/time.hpp"

namespace ebb::io {

// Whether systemd runs this very process as a system service.
bool is_service();
// Sends sd_notify lines such as "READY=1", if anyone listens.
void notify_service_manager(const std::string& state);
std::optional<Duration> watchdog_limit();

// Without its domain.
std::string host_name();
// Each is empty if it cannot be read.
std::string machine_id();
std::string boot_id();

}  // namespace ebb::io
