#pragma once

#include "ebb/daemon/control.hpp"
#include "ebb/daemon/daemon.hpp"

namespace ebb::daemon {

// Answers one request from the control socket.
io::Json handle(Daemon& daemon, const io::Json& request);

}  // namespace ebb::daemon
