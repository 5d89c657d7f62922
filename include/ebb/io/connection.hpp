#pragma once

#include <memory>

#include "ebb/io/http.hpp"
#include "ebb/io/stream.hpp"

namespace boost::asio::ssl {
class context;
}

namespace ebb::io {

using TlsContext = std::shared_ptr<boost::asio::ssl::context>;
TlsContext make_tls_context(const Tls& tls);

// TLS over any stream, with any certificate from a trusted authority. Throws Failure.
Task<std::shared_ptr<Stream>> secure_stream(std::shared_ptr<Stream> stream, Tls tls);

// A TCP stream, with or without TLS.
class Connection : public Stream {
 public:
  Connection();

  void allow(Duration time) override;
  void disarm();
  Task<> connect(std::string host, std::string port);
  // With no name, any certificate from a trusted authority will do.
  Task<> secure(TlsContext context, std::string server_name);
  Task<> write(std::string data) override;
  Task<std::size_t> read(std::span<char> buffer) override;
  // Whether the peer has neither closed it nor sent something unasked.
  [[nodiscard]] bool is_quiet() const;
  [[nodiscard]] bool timed_out() const;

 private:
  friend class WebSocket;
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ebb::io
