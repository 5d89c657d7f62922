#include "ebb/io/service.hpp"

#include <cstdlib>

#include <systemd/sd-daemon.h>
#include <systemd/sd-login.h>
#include <unistd.h>

namespace ebb::io {

bool is_service() {
  const char* started = std::getenv("SYSTEMD_EXEC_PID");
  uid_t session_owner = 0;
  return started != nullptr && std::to_string(::getpid()) == started &&
         sd_pid_get_owner_uid(0, &session_owner) < 0;
}

void notify_service_manager(const std::string& state) { sd_notify(0, state.c_str()); }

std::optional<Duration> watchdog_limit() {
  std::uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) <= 0) return std::nullopt;
  return std::chrono::microseconds(microseconds);
}

}  // namespace ebb::io
