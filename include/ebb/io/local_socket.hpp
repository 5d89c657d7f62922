#pragma once

#include <optional>
#include <string>

#include "ebb/io/descriptor.hpp"

// Unix sockets that carry lines. An address is a path, or '@' and a name in the abstract namespace.
// Everything here throws Failure.
namespace ebb::io {

Descriptor listen_local(const std::string& address);
// Empty if nobody is waiting to be accepted.
Descriptor accept_local(const Descriptor& listener);
// Empty, with errno set, if the connection fails.
Descriptor connect_local(const std::string& address);
// The user id of the other side.
std::optional<unsigned> peer_of(const Descriptor& socket);
bool peer_is_us(const Descriptor& socket);
// Whether it is root, us or ebb's account. Anyone may take an abstract address.
bool peer_may_be_a_daemon(const Descriptor& socket);
int process_of_peer(const Descriptor& socket);

// Nothing if the deadline passes first.
Task<std::optional<std::string>> read_line(int socket, std::size_t limit, Instant deadline);
Task<> write_line(int socket, std::string line, Instant deadline);

}  // namespace ebb::io
