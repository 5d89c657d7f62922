#pragma once

#include <optional>
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "context.hpp"
#include "ebb/io/connection.hpp"
#include "ebb/model/units.hpp"

namespace ebb::io {
namespace asio = boost::asio;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

inline auto into(ErrorCode& error) { return asio::redirect_error(asio::use_awaitable, error); }

struct Connection::State {
  tcp::socket socket{context()};
  TlsContext tls_context;
  std::optional<asio::ssl::stream<tcp::socket&>> tls;
  asio::steady_timer timer{context()};
  Duration allowed{};
  bool timed_out = false;

  void check(const ErrorCode& error) const {
    if (timed_out) throw Silence("no answer within {}", format_duration(allowed));
    const bool unreachable = error == asio::error::connection_refused ||
                             error == asio::error::host_unreachable || error == asio::error::timed_out ||
                             error == asio::error::connection_reset;
    if (unreachable) throw Silence("{}", error.message());
    if (error) throw Failure("{}", error.message());
  }
};

}  // namespace ebb::io
