#include "ebb/io/service.hpp"

#include <array>
#include <cstdlib>

#include <systemd/sd-daemon.h>
#include <systemd/sd-id128.h>
#include <systemd/sd-login.h>
#include <unistd.h>

#include "ebb/io/descriptor.hpp"

namespace ebb::io {
namespace {

std::string read_id(int (*read)(sd_id128_t*)) {
  sd_id128_t id{};
  std::array<char, SD_ID128_STRING_MAX> text{};
  return read(&id) < 0 ? "" : sd_id128_to_string(id, text.data());
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  checked(::gethostname(name.data(), name.size() - 1), "cannot read the host name");
  const std::string whole = name.data();
  return whole.substr(0, whole.find('.'));
}

std::string machine_id() { return read_id(sd_id128_get_machine); }

std::string boot_id() { return read_id(sd_id128_get_boot); }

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
