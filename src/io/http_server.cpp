#include "ebb/io/http_server.hpp"

#include <deque>
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>

#include "context.hpp"
#include "ebb/io/async.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::io {
namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
namespace {

constexpr std::size_t most_clients = 32;
constexpr Duration time_per_client = 10s;

}  // namespace

struct HttpServer::State {
  using Client = std::shared_ptr<boost::beast::tcp_stream>;

  tcp::acceptor acceptor;
  Handler handler;
  std::deque<Client> clients{};  // oldest first

  [[nodiscard]] http::response<http::string_body> answer(
      const http::request<http::empty_body>& request) const {
    const std::string_view target = request.target();
    const bool may = request.method() == http::verb::get || request.method() == http::verb::head;
    Page page = may ? handler(target.substr(0, target.find('?'))) : Page{405, "only GET and HEAD\n"};
    http::response<http::string_body> response(http::int_to_status(page.status), 11, std::move(page.body));
    response.set(http::field::content_type, page.type);
    response.keep_alive(false);
    response.prepare_payload();
    if (request.method() == http::verb::head) response.body().clear();
    return response;
  }

  static Task<> serve(std::shared_ptr<State> self, Client client) {
    client->expires_after(time_per_client);
    try {
      boost::beast::flat_buffer buffer;
      http::request<http::empty_body> request;  // Beast refuses a body, and a header of over 8 KiB
      co_await http::async_read(*client, buffer, request, asio::use_awaitable);
      if (!self->acceptor.is_open()) co_return;  // the handler's owner may be gone
      auto response = self->answer(request);
      co_await http::async_write(*client, response, asio::use_awaitable);
    } catch (const std::exception& error) {
      log("", {Level::debug, "http", fmt::format("dropped a client: {}", error.what())});
    }
    std::erase(self->clients, client);
  }

  // The oldest client makes room, so that those who say nothing cannot keep the others out.
  Client admit(tcp::socket socket) {
    if (clients.size() == most_clients) {
      clients.front()->close();
      clients.pop_front();
    }
    return clients.emplace_back(std::make_shared<boost::beast::tcp_stream>(std::move(socket)));
  }

  static Task<> accept(std::shared_ptr<State> self) {
    while (self->acceptor.is_open()) {
      try {
        tcp::socket socket = co_await self->acceptor.async_accept(asio::use_awaitable);
        spawn(serve(self, self->admit(std::move(socket))));
        continue;
      } catch (const boost::system::system_error& error) {
        log("", {Level::debug, "http", fmt::format("cannot accept a client: {}", error.what())});
      }
      co_await sleep_for(100ms);  // out of descriptors
    }
  }
};

HttpServer::HttpServer(const std::string& host, std::uint16_t port, Handler handler) {
  try {
    const auto found = tcp::resolver(context()).resolve(host, std::to_string(port), tcp::resolver::passive);
    // Every client tries a name's IPv4 address.
    auto chosen = found.begin()->endpoint();
    for (const auto& entry : found) {
      if (chosen.address().is_v6()) chosen = entry.endpoint();
    }
    state_ = std::make_shared<State>(tcp::acceptor(context(), chosen), std::move(handler));
  } catch (const boost::system::system_error& error) {
    throw Failure("cannot listen on port {} of {}: {}", port, host, error.code().message());
  }
  spawn(State::accept(state_));
}

HttpServer::~HttpServer() {
  boost::system::error_code ignored;
  std::ignore = state_->acceptor.close(ignored);
}

}  // namespace ebb::io
