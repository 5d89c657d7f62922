#include "ebb/io/local_socket.hpp"

#include <array>
#include <filesystem>

#include <fcntl.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "ebb/model/failure.hpp"

namespace ebb::io {
namespace {

// Binds or connects. A path goes through its directory's descriptor, as it may be too long for sockaddr_un.
Descriptor open_socket(std::string address, int (*attach)(int, const sockaddr*, socklen_t)) {
  Descriptor directory;
  if (address.starts_with('@')) {
    address.front() = '\0';
  } else {
    const std::filesystem::path path(address);
    directory = Descriptor(::open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!directory) return Descriptor();
    address = fmt::format("/proc/self/fd/{}/{}", directory.get(), path.filename().string());
  }
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  const auto length = offsetof(sockaddr_un, sun_path) + address.copy(name.sun_path, sizeof name.sun_path - 1);
  Descriptor socket(
      checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "cannot open a socket"));
  if (attach(socket.get(), reinterpret_cast<const sockaddr*>(&name), static_cast<socklen_t>(length)) != 0) {
    return Descriptor();
  }
  return socket;
}

std::optional<ucred> credentials_of_peer(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? std::optional(peer)
                                                                                : std::nullopt;
}

}  // namespace

Descriptor listen_local(const std::string& address) {
  Descriptor socket = open_socket(address, ::bind);
  checked(socket ? ::listen(socket.get(), SOMAXCONN) : -1, "cannot listen on " + address);
  return socket;
}

Descriptor accept_local(const Descriptor& listener) {
  return Descriptor(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

Descriptor connect_local(const std::string& address) { return open_socket(address, ::connect); }

std::optional<unsigned> peer_of(const Descriptor& socket) {
  const auto peer = credentials_of_peer(socket);
  return peer ? std::optional(peer->uid) : std::nullopt;
}

int process_of_peer(const Descriptor& socket) { return credentials_of_peer(socket).value_or(ucred{}).pid; }

bool peer_may_be_a_daemon(const Descriptor& socket) {
  if (peer_of(socket) == 0U || peer_is_us(socket)) return true;
  const passwd* account = ::getpwnam("ebb");
  return account != nullptr && peer_of(socket) == account->pw_uid;
}

bool peer_is_us(const Descriptor& socket) { return peer_of(socket) == ::geteuid(); }

Task<std::optional<std::string>> read_line(int socket, std::size_t limit, Instant deadline) {
  std::string line;
  std::array<char, 16384> block{};
  while (!line.ends_with('\n')) {
    const auto size = ::recv(socket, block.data(), block.size(), 0);
    if (size > 0) {
      line.append(block.data(), static_cast<std::size_t>(size));
      if (line.size() > limit) throw Failure("the message is longer than {} bytes", limit);
    } else if (size == 0 || errno != EAGAIN) {
      throw Failure("the other side closed the connection");
    } else if (!co_await readable(socket, deadline)) {
      co_return std::nullopt;
    }
  }
  line.pop_back();
  co_return line;
}

Task<> write_line(int socket, std::string line, Instant deadline) {
  line += '\n';
  std::string_view rest = line;
  while (!rest.empty()) {
    const auto size = ::send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (size >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(size));
    } else if (errno != EAGAIN) {
      throw Failure("the other side closed the connection");
    } else if (!co_await writable(socket, deadline)) {
      throw Failure("the other side does not read");
    }
  }
}

}  // namespace ebb::io
