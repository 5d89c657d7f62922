#pragma once

#include <filesystem>
#include <functional>

#include "ebb/io/async.hpp"
#include "ebb/io/json.hpp"

// The control socket: one line of JSON each way. A reply with an "error" has an "exit" code too.
namespace ebb::daemon {

// A request that names something that does not exist.
class BadRequest : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Handler = std::function<io::Task<io::Json>(const io::Json& request)>;

// Only root, the daemon's account and its group can connect. Throws Failure.
void serve_control(const std::filesystem::path& state_dir, Handler handler);
// Answers `status` and `explain` while no daemon runs there. It makes no file.
void serve_dry_run(const std::filesystem::path& state_dir, Handler handler);
// Throws Failure, or BadRequest if the fault is the caller's.
io::Json ask_daemon(const std::filesystem::path& state_dir, const io::Json& request);
// The same on the socket that every local user can reach.
io::Json ask_as_user(const std::filesystem::path& state_dir, const io::Json& request);

}  // namespace ebb::daemon
