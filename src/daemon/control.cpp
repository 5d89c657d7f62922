#include "ebb/daemon/control.hpp"

#include <cstring>

#include <sys/stat.h>

#include "daemon/user_socket.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/io/local_socket.hpp"
#include "ebb/policy/load.hpp"

namespace ebb::daemon {
namespace {

constexpr std::size_t request_limit = 65536;
constexpr std::size_t reply_limit = std::size_t{1} << 30;
constexpr Duration patience = 30s;

std::filesystem::path socket_in(const std::filesystem::path& state_dir) { return state_dir / "control.sock"; }

std::string dry_run_address(const std::filesystem::path& state_dir) {
  return "@ebb-dry-run-" + digest(absolute(state_dir).lexically_normal().string(), 12);
}

io::Task<io::Json> answer(Handler handler, std::string line) {
  const auto refusal = [](const std::exception& error, bool by_caller) {
    return io::Json{{"error", io::without_secrets(error.what())}, {"exit", by_caller ? 2 : 1}};
  };
  try {
    co_return co_await handler(io::parse_json(line, "the request"));
  } catch (const BadRequest& error) {
    co_return refusal(error, true);
  } catch (const policy::BadPolicy& error) {
    co_return refusal(error, true);
  } catch (const std::exception& error) {
    co_return refusal(error, false);
  }
}

io::Task<> converse(io::Descriptor client, Handler handler) {
  try {
    const auto line = co_await io::read_line(client.get(), request_limit, io::now() + patience);
    if (!line) co_return;
    const io::Json reply = co_await answer(handler, *line);
    co_await io::write_line(client.get(), io::dump_json(reply), io::now() + patience);
  } catch (const Failure& failure) {
    io::log("", {Level::debug, "control", failure.what()});
  }
}

// An abstract address has no permissions to keep others out.
enum class Callers : std::uint8_t { by_permissions, own_user_and_root };

io::Task<> accept_clients(io::Descriptor listener, Handler handler, Callers callers) {
  for (;;) {
    co_await io::readable(listener.get(), never);
    while (io::Descriptor client = io::accept_local(listener)) {
      if (callers == Callers::by_permissions || io::peer_is_us(client) || io::peer_of(client) == 0U)
        io::spawn(converse(std::move(client), handler));
    }
    if (errno != EAGAIN) co_await io::sleep_for(100ms);  // out of descriptors
  }
}

io::Task<> exchange(int socket, std::string request, std::optional<std::string>* reply) {
  co_await io::write_line(socket, std::move(request), io::now() + patience);
  *reply = co_await io::read_line(socket, reply_limit, io::now() + patience);
}

io::Json ask(const io::Descriptor& socket, const io::Json& request) {
  std::optional<std::string> line;
  io::run_to_end(exchange(socket.get(), io::dump_json(request), &line));
  if (!line) throw Failure("the daemon does not answer");
  io::Json reply = io::parse_json(*line, "the daemon's reply");
  if (!reply.contains("error")) return reply;
  if (reply["exit"] == 2) throw BadRequest(reply["error"].get<std::string>());
  throw Failure("{}", reply["error"].get<std::string>());
}

}  // namespace

void serve_control(const std::filesystem::path& state_dir, Handler handler) {
  std::filesystem::remove(socket_in(state_dir));
  const mode_t usual = ::umask(0117);
  io::Descriptor listener = io::listen_local(socket_in(state_dir));
  ::umask(usual);
  io::spawn(accept_clients(std::move(listener), std::move(handler), Callers::by_permissions));
}

void serve_dry_run(const std::filesystem::path& state_dir, Handler handler) {
  if (io::connect_local(dry_run_address(state_dir))) return;  // another dry run answers
  const auto reports_only = [handler = std::move(handler)](const io::Json& request) {
    if (request.at("command") != "status" && request.at("command") != "explain")
      throw Failure("only a dry run is running, which answers `status` and `explain`");
    return handler(request);
  };
  io::spawn(
      accept_clients(io::listen_local(dry_run_address(state_dir)), reports_only, Callers::own_user_and_root));
}

io::Json ask_daemon(const std::filesystem::path& state_dir, const io::Json& request) {
  io::Descriptor socket = io::connect_local(socket_in(state_dir));
  const int error = errno;
  if (!socket) {
    io::Descriptor dry_run = io::connect_local(dry_run_address(state_dir));
    // Anyone may take that address.
    if (io::peer_is_us(dry_run) || io::peer_of(dry_run) == 0U) socket = std::move(dry_run);
  }
  if (!socket && error == EACCES) {
    throw Failure("permission denied: only root and ebb's group may use {}", socket_in(state_dir).string());
  }
  if (!socket) throw Failure("ebb is not running on {} ({})", state_dir.string(), std::strerror(error));
  return ask(socket, request);
}

io::Json ask_as_user(const std::filesystem::path& state_dir, const io::Json& request) {
  // Anyone may be able to make a file beside the state directory.
  io::Descriptor socket = io::connect_local(socket_beside(state_dir));
  struct stat directory{};
  if (::stat(state_dir.c_str(), &directory) != 0 || io::peer_of(socket) != directory.st_uid)
    socket = io::connect_local(service_socket);
  if (!socket) throw Failure("ebb is not running on {}", state_dir.string());
  return ask(socket, request);
}

}  // namespace ebb::daemon
