#pragma once

#include "daemon/daemon.hpp"
#include "ebb/io/account.hpp"
#include "ebb/io/json.hpp"
#include "ebb/runtime/user_request.hpp"

namespace ebb::daemon {

// Answers one request from the user socket. It tells of the caller's own work alone. Throws Failure.
io::Task<io::Json> handle_user(Daemon* daemon, io::Account caller, runtime::UserRequest request);

}  // namespace ebb::daemon
