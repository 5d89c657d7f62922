#include "ebb/io/http.hpp"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "ebb/io/connection.hpp"
#include "ebb/io/waiting.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/text.hpp"
#include "ebb/model/units.hpp"

namespace ebb::io {
namespace http = boost::beast::http;
namespace {

constexpr std::size_t block_size = 16384;
constexpr std::uint32_t header_limit = 65536;

std::string serialize(const Url& url, const Request& request) {
  std::string text = fmt::format("{} {}{} HTTP/1.1\r\nHost: {}\r\nUser-Agent: ebb\r\n", request.method,
                                 url.path, request.target, url.authority());
  for (const auto& [name, value] : request.headers) {
    if (printable(value) != value) throw Failure("the {} header would hold a control character", name);
    text += fmt::format("{}: {}\r\n", name, value);
  }
  if (request.method != "GET") text += fmt::format("Content-Length: {}\r\n", request.body.size());
  return text + "\r\n" + request.body;
}

// One request and its reply.
class Exchange {
 public:
  Exchange(Connection& connection, const Request& request) : connection_(connection), request_(request) {
    parser_.eager(true);
    parser_.header_limit(header_limit);
    parser_.body_limit(request.on_data ? std::numeric_limits<std::uint64_t>::max() : request.body_limit);
  }

  Task<Response> run(std::string text) {
    co_await connection_.write(std::move(text));
    const Instant sent_at = now();
    Response response;
    while (!parser_.is_done()) {
      const std::size_t kept = unparsed_.size();
      unparsed_.resize(kept + block_size);
      const std::size_t size = co_await connection_.read(std::span(unparsed_).subspan(kept));
      unparsed_.resize(kept + size);
      if (!answered()) response.waited = now() - sent_at;
      if (size == 0) finish();
      parse();
    }
    for (const auto& field : parser_.get()) response.headers[lower(field.name_string())] = field.value();
    response.status = static_cast<int>(parser_.get().result_int());
    response.body = std::move(parser_.get().body());
    co_return response;
  }

  [[nodiscard]] bool answered() const { return parser_.got_some(); }
  [[nodiscard]] bool reusable() const { return parser_.keep_alive() && unparsed_.empty(); }

 private:
  void finish() {
    boost::system::error_code error;
    if (parser_.is_header_done()) parser_.put_eof(error);
    if (error || !parser_.is_done())
      throw Failure("the connection was closed before the whole reply had come");
  }

  void parse() {
    boost::system::error_code error;
    while (!unparsed_.empty() && !parser_.is_done() && !error) {
      // Beast checks a declared length against the limit only when it stops after the header.
      parser_.eager(parser_.is_header_done());
      unparsed_.erase(0, parser_.put(boost::asio::buffer(unparsed_), error));
    }
    std::string& body = parser_.get().body();
    if (error == http::error::body_limit || body.size() + unparsed_.size() > request_.body_limit) {
      throw Failure("the reply is larger than {}",
                    format_size(static_cast<std::int64_t>(request_.body_limit)));
    }
    if (error && error != http::error::need_more)
      throw Failure("the reply is not HTTP ({})", error.message());
    if (request_.on_data && parser_.is_header_done() && parser_.get().result_int() == 200) {
      connection_.allow(request_.timeout);
      request_.on_data(std::exchange(body, {}));
    }
  }

  Connection& connection_;
  const Request& request_;
  http::response_parser<http::string_body> parser_;
  std::string unparsed_;
};

}  // namespace

struct HttpClient::State {
  Url url;
  Slots turns;
  Tls tls{};
  TlsContext tls_context{};
  std::vector<Connection> idle{};

  Task<> open(Connection* connection) {
    co_await connection->connect(url.host, url.port);
    if (!url.tls) co_return;
    if (!tls_context) tls_context = make_tls_context(tls);
    const std::string name = tls.server_name.empty() ? url.host : tls.server_name;
    co_await connection->secure(tls_context, name);
  }

  static Task<Response> send(std::shared_ptr<State> self, Request request) {
    // A stream lasts, so it takes no turn from the others.
    Slots::Slot turn;
    if (!request.on_data) turn = co_await self->turns.wait();
    for (;;) {
      std::erase_if(self->idle, [](const Connection& connection) { return !connection.is_quiet(); });
      const bool reused = !self->idle.empty();
      Connection connection = reused ? self->idle.back() : Connection();
      if (reused) self->idle.pop_back();
      connection.allow(request.timeout);
      if (!reused) co_await self->open(&connection);
      const TlsContext context = self->tls_context;
      Exchange exchange(connection, request);
      try {
        Response response = co_await exchange.run(serialize(self->url, request));
        connection.disarm();
        if (exchange.reusable() && context == self->tls_context) self->idle.push_back(std::move(connection));
        co_return response;
      } catch (const Failure&) {
        // The server may have closed a kept connection just as the request left.
        if (!reused || request.method != "GET" || exchange.answered() || connection.timed_out()) throw;
      }
    }
  }
};

HttpClient::HttpClient(Url url, std::size_t connections)
    : state_(std::make_shared<State>(std::move(url), Slots(static_cast<int>(connections)))) {}

void HttpClient::set_tls(const Tls& tls) {
  if (tls == state_->tls) return;
  state_->tls = tls;
  state_->tls_context.reset();
  state_->idle.clear();
}

Task<Response> HttpClient::send(Request request) const { return State::send(state_, std::move(request)); }

const Url& HttpClient::url() const { return state_->url; }

Task<bool> accepts_connections(std::string host, std::string port, Duration timeout) {
  Connection connection;
  connection.allow(timeout);
  try {
    co_await connection.connect(std::move(host), std::move(port));
  } catch (const Failure&) {
    co_return false;
  }
  co_return true;
}

}  // namespace ebb::io
