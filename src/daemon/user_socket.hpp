#pragma once

#include <filesystem>
#include <functional>

#include "ebb/io/account.hpp"
#include "ebb/io/json.hpp"
#include "ebb/runtime/user_request.hpp"

// The socket that every local user can reach. The kernel says who calls, and each caller gets only a few
// connections and a small share of the daemon's time.
namespace ebb::daemon {

inline const std::filesystem::path service_socket = "/run/ebb/user.sock";
// That of a daemon which is run by hand. The state directory itself is closed to others.
std::filesystem::path socket_beside(const std::filesystem::path& state_dir);

using UserHandler = std::function<io::Task<io::Json>(io::Account caller, runtime::UserRequest request)>;
// Throws Failure.
void serve_users(const std::filesystem::path& state_dir, UserHandler handler);

}  // namespace ebb::daemon
