#pragma once

#include "ebb/io/connection.hpp"

namespace ebb::io {

// The client's side of a WebSocket over TLS. Its operations throw Failure, also when the time is up.
class WebSocket {
 public:
  // The request gives the target, the headers, the time to open it, and the size of the largest message.
  static Task<WebSocket> open(Url url, Tls tls, Request request);

  // Starts the time that the next operations have in all.
  void allow(Duration time);
  Task<> send(std::string message);
  // Nothing once the peer has closed it.
  Task<std::optional<std::string>> receive();

 private:
  struct State;
  explicit WebSocket(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace ebb::io
