#include "port.hpp"

#include "ebb/io/connection.hpp"
#include "ebb/policy/reader.hpp"

namespace ebb::dask {
namespace {

constexpr Duration longest_dial = 3s;
constexpr Duration longest_pause = 1h;  // between two calls
// A worker answers only between two steps of a task that holds Python's lock.
constexpr Duration longest_order = 2min;

// What `Client.run` would send for a function of the worker. It is a constant, and holds nobody's text.
io::Json run_if_closed(std::string_view expression) {
  const std::string pickle = fmt::format(
      "cbuiltins\neval\n(Vlambda dask_worker: dask_worker.status.name == 'closing_gracefully' and {}\ntR.",
      expression);
  return {{"op", "run"}, {"function", io::Json::binary({pickle.begin(), pickle.end()})}};
}

io::Json message_for(Order order) {
  switch (order) {
    case Order::reopen:
      return run_if_closed("dask_worker.handle_worker_status_change('running', 'ebb')");
    case Order::begin_assigned:
      return run_if_closed(
          "dask_worker.handle_stimulus(*(getattr(__import__('distributed').worker_state_machine, "
          "name)('ebb') "
          "for name in ('UnpauseEvent', 'PauseEvent')))");
    case Order::show_stacks:
      return {{"op", "call_stack"}};
    default:
      return {{"op", "close_gracefully"}};
  }
}

void throw_if_error(const io::Json& reply, std::string_view op) {
  if (!io::text_at(reply, {"status"}).ends_with("error")) return;
  const std::string text = io::text_at(reply, {"exception_text"});
  if (contains(text, "explicitly disallowed")) throw Blocked("Dask's blocked-handlers forbids {}", op);
  throw Failure("{} fails: {}", op, excerpt(text));
}

class Port : public Control {
 public:
  Port(std::shared_ptr<io::Stream> stream, Duration timeout)
      : stream_(std::move(stream)), timeout_(timeout) {}

  Task<io::Json> greet() {
    return exchange({{"compression", nullptr}, {"python", {3, 12, 0}}, {"pickle-protocol", 5}}, timeout_);
  }

  Task<io::Json> call(std::string op, io::Json arguments, Duration timeout) override {
    arguments["op"] = op;
    arguments["reply"] = true;
    io::Json reply = co_await exchange(std::move(arguments), timeout);
    throw_if_error(reply, op);
    co_return reply;
  }

  Task<io::Json> tell(Order order, Names addresses) override {
    io::Json arguments{
        {"msg", message_for(order)}, {"workers", addresses}, {"nanny", order == Order::stay_away}};
    // A nanny's port may be shut, and no drain depends on these two.
    if (order == Order::stay_away || order == Order::show_stacks) arguments["on_error"] = "ignore";
    io::Json replies = co_await call("broadcast", std::move(arguments), longest_order);
    for (const auto& reply : replies) throw_if_error(reply, "run");
    co_return replies;
  }

 private:
  Task<io::Json> exchange(io::Json message, Duration timeout) {
    stream_->allow(timeout);
    co_await stream_->write(frame_message(message));
    const std::size_t length = read_length(co_await take(length_size));
    const std::string bytes = co_await take(length);
    stream_->allow(longest_pause);
    co_return read_message(bytes);
  }

  // Memory is taken as the bytes come, not on the peer's word.
  Task<std::string> take(std::size_t size) {
    constexpr std::size_t block_size = 65536;
    std::string bytes;
    while (bytes.size() < size) {
      const std::size_t kept = bytes.size();
      bytes.resize(std::min(size, kept + block_size));
      const std::size_t more = co_await stream_->read(std::span(bytes).subspan(kept));
      if (more == 0) throw Failure("the connection was closed before the whole reply had come");
      bytes.resize(kept + more);
    }
    co_return bytes;
  }

  std::shared_ptr<io::Stream> stream_;
  Duration timeout_;
};

Task<std::shared_ptr<io::Stream>> dial(PortAddress address, std::optional<TlsFiles> files, Duration timeout) {
  if (address.tls && !files) throw Failure("it uses TLS, so ebb needs the files of a client in probe.tls");
  const auto connection = std::make_shared<io::Connection>();
  connection->allow(timeout);
  co_await connection->connect(address.host, address.port);
  if (!address.tls) co_return connection;
  // Read each time, as they may be rotated. Dask's certificates name no host, and its own clients check none.
  const io::Tls tls{policy::read_file(files->authorities), policy::read_file(files->certificate),
                    policy::read_file(files->key)};
  co_await connection->secure(io::make_tls_context(tls), "");
  co_return connection;
}

}  // namespace

PortAddress PortAddress::parse(const std::string& text) try {
  const std::string whole = contains(text, "://") ? lower(trim(text)) : "tcp://" + text;
  if (!whole.starts_with("tcp://") && !whole.starts_with("tls://")) throw Failure("another protocol");
  const io::Url url = io::Url::parse("http" + whole.substr(3));
  return {whole.starts_with("tls"), url.host, whole.ends_with(":" + url.port) ? url.port : "8786"};
} catch (const Failure&) {
  throw Failure("expected an address like tcp://host:8786 or tls://host:8786");
}

std::string PortAddress::text() const {
  return fmt::format("{}://{}:{}", tls ? "tls" : "tcp", contains(host, ":") ? "[" + host + "]" : host, port);
}

PortRoute direct_route(const PortAddress& address, const std::optional<TlsFiles>& files) {
  return {address.text(), [address, files](Duration timeout) { return dial(address, files, timeout); }};
}

Task<std::shared_ptr<Control>> open_port(PortRoute route, Duration timeout) {
  auto stream = co_await route.dial(std::min(timeout, longest_dial));
  const auto port = std::make_shared<Port>(std::move(stream), timeout);
  co_await port->greet();
  co_return port;
}

}  // namespace ebb::dask
