#include "ebb/io/websocket.hpp"

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/ssl.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "connection_state.hpp"
#include "ebb/model/text.hpp"

namespace ebb::io {
namespace websocket = boost::beast::websocket;

struct WebSocket::State {
  explicit State(Connection secured) : connection(std::move(secured)), stream(*connection.state_->tls) {}

  void check(const ErrorCode& error) const { connection.state_->check(error); }

  Connection connection;
  websocket::stream<asio::ssl::stream<tcp::socket&>&, false> stream;
};

Task<WebSocket> WebSocket::open(Url url, Tls tls, Request request) {
  if (!url.tls) throw Failure("{} does not use TLS", url.text());
  Connection connection;
  connection.allow(request.timeout);
  co_await connection.connect(url.host, url.port);
  const std::string name = tls.server_name.empty() ? url.host : tls.server_name;
  co_await connection.secure(make_tls_context(tls), name);

  const auto state = std::make_shared<State>(connection);
  state->stream.binary(true);
  state->stream.read_message_max(request.body_limit);
  state->stream.set_option(
      websocket::stream_base::decorator([headers = request.headers](websocket::request_type& upgrade) {
        for (const auto& [header, value] : headers) upgrade.set(header, printable(value));
      }));
  websocket::response_type response;
  const std::string host = url.authority();
  const std::string target = url.path + request.target;
  ErrorCode error;
  co_await state->stream.async_handshake(response, host, target, into(error));
  if (error == websocket::error::upgrade_declined)
    throw Failure("it answers with status {}", response.result_int());
  state->check(error);
  co_return WebSocket(state);
}

void WebSocket::allow(Duration time) { state_->connection.allow(time); }

Task<> WebSocket::send(std::string message) {
  ErrorCode error;
  co_await state_->stream.async_write(asio::buffer(message), into(error));
  state_->check(error);
}

Task<std::optional<std::string>> WebSocket::receive() {
  boost::beast::flat_buffer buffer;
  ErrorCode error;
  co_await state_->stream.async_read(buffer, into(error));
  if (error == websocket::error::closed) co_return std::nullopt;
  state_->check(error);
  co_return boost::beast::buffers_to_string(buffer.data());
}

}  // namespace ebb::io
