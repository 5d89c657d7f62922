#pragma once

#include "daemon.hpp"
#include "ebb/daemon/control.hpp"

namespace ebb::daemon {

// Answers one request from the control socket.
io::Task<io::Json> handle(Daemon* daemon, io::Json request);

}  // namespace ebb::daemon
