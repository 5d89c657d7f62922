#pragma once

#include <memory>
#include <optional>
#include <span>

#include "ebb/io/http.hpp"

namespace boost::asio::ssl {
class context;
}

namespace ebb::io {

using TlsContext = std::shared_ptr<boost::asio::ssl::context>;
TlsContext make_tls_context(const Tls& tls);

// A TCP stream, with or without TLS. Its operations throw Failure, also when the time is up.
class Connection {
 public:
  Connection();

  // Starts the time that the next operations have in all.
  void allow(Duration time);
  void disarm();
  Task<> connect(std::string host, std::string port);
  Task<> secure(TlsContext context, std::string server_name);
  Task<> write(std::string data);
  // Returns 0 at the end of the stream.
  Task<std::size_t> read(std::span<char> buffer);
  // Whether the peer has neither closed it nor sent something unasked.
  [[nodiscard]] bool is_quiet() const;
  [[nodiscard]] bool timed_out() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ebb::io
