#include "scheduler.hpp"

#include <array>

#include "ebb/io/journal.hpp"
#include "ebb/io/json.hpp"
#include "ebb/policy/reader.hpp"

namespace ebb::dask {
namespace {

constexpr Duration rediscover_after = 1min;
const std::string plugin_routes = "/ebb/v1/";

}  // namespace

Transport direct_transport(const Endpoint& endpoint) {
  return [endpoint, client = io::HttpClient(endpoint.url)](io::Request request) mutable {
    // Read each time, as both may be rotated.
    if (endpoint.ca_file) client.set_tls({.authorities = policy::read_file(*endpoint.ca_file)});
    if (endpoint.token_file) {
      const std::string token = policy::read_token(*endpoint.token_file);
      io::add_secret(token);
      request.headers["Authorization"] = "Bearer " + token;
    }
    return client.send(std::move(request));
  };
}

Task<io::Response> Scheduler::send(io::Request request) {
  const std::string route = request.target;
  try {
    co_return co_await transport_(std::move(request));
  } catch (const Failure& failure) {
    metrics_missing_until_ = api_known_until_ = jupyter_missing_until_ = plugin_missing_until_ = long_ago;
    const std::string message =
        label_.empty() ? failure.what() : fmt::format("{}{}: {}", label_, route, failure.what());
    if (dynamic_cast<const Silence*>(&failure) != nullptr) throw Silence("{}", message);
    throw Failure("{}", message);
  }
}

Task<io::Response> Scheduler::ask(std::string route) {
  io::Request request{.target = route, .timeout = timeout_};
  io::Response response = co_await send(std::move(request));
  pacer_.charge(route, response.waited, io::now());
  co_return response;
}

Task<std::string> Scheduler::get(std::string route) {
  io::Response response = co_await ask(route);
  if (response.status == 200) co_return std::move(response.body);
  // What a proxy says of a server that it cannot reach.
  if (response.status >= 502 && response.status <= 504)
    throw Silence("{}{} answers with status {}", label_, route, response.status);
  std::string_view hint;
  if (response.status == 404) hint = "; is this the scheduler's dashboard address, with its prefix?";
  if (response.status == 401 || response.status == 403) hint = "; it wants a token, or another one";
  throw Failure("{}{} answers with status {}{}", label_, route, response.status, hint);
}

Task<Counts> Scheduler::counts() {
  if (io::now() >= metrics_missing_until_) {
    const io::Response response = co_await ask("/metrics");
    if (const auto counts = response.status == 200 ? read_metrics(response.body) : std::nullopt)
      co_return *counts;
  }
  const Counts counts = read_counts(co_await get("/json/counts.json"));
  if (io::now() >= metrics_missing_until_) metrics_missing_until_ = io::now() + rediscover_after;
  co_return counts;
}

Task<WorkersPage> Scheduler::workers() {
  constexpr std::size_t too_long_for_the_loop = 1 << 20;
  const std::string html = co_await get("/info/main/workers.html");
  if (html.size() < too_long_for_the_loop) co_return read_workers_page(html);
  WorkersPage page;
  const std::function<void()> read = [&] { page = read_workers_page(html); };
  co_await io::on_another_thread(read);
  co_return page;
}

Task<std::int64_t> Scheduler::held_bytes() { co_return read_held_bytes(co_await get("/json/counts.json")); }

Task<bool> Scheduler::has_api() {
  if (io::now() >= api_known_until_) {
    const io::Response response = co_await ask("/api/v1/get_workers");
    has_api_ = response.status == 200;
    api_known_until_ = io::now() + rediscover_after;
  }
  co_return has_api_;
}

Task<Notebooks> Scheduler::notebooks() {
  if (io::now() < jupyter_missing_until_) co_return Notebooks();
  const io::Response response = co_await ask("/jupyter/api/status");
  const auto found = read_jupyter_status(response.body);
  if (!found) jupyter_missing_until_ = io::now() + rediscover_after;
  co_return found.value_or(Notebooks());
}

Task<std::optional<State>> Scheduler::plugin_state() {
  if (io::now() < plugin_missing_until_) co_return std::nullopt;
  const io::Response response = co_await ask(plugin_routes + "state");
  // A proxy may answer for any route, so only a reply of the plugin's kind shows that it is there.
  if (response.status == 200 && (had_plugin_ || response.body.starts_with("{\"address\""))) {
    had_plugin_ = true;
    plugin_refuses_ = false;
    co_return read_plugin_state(response.body);
  }
  // Its gates may be closed, and without it they would look open for good.
  if (had_plugin_ && response.status != 404)
    throw Failure("{}: ebb's plugin answers with status {}", label_, response.status);
  had_plugin_ = false;
  plugin_refuses_ = response.status == 401;
  plugin_missing_until_ = io::now() + rediscover_after;
  co_return std::nullopt;
}

Task<std::string> Scheduler::next_version(std::string version) {
  io::Request request{.target = plugin_routes + "change?since=" + io::url_encode(version),
                      .timeout = 30s + timeout_};
  const io::Response response = co_await send(std::move(request));
  co_return io::parse_json(response.body, "the plugin's reply").at("version").dump();
}

Task<io::Json> Scheduler::post(std::string route, io::Json body, Duration timeout) {
  io::Request request{.method = "POST",
                      .target = route,
                      .headers = {{"Content-Type", "application/json"}},
                      .body = io::dump_json(body),
                      .timeout = timeout};
  const io::Response response = co_await send(std::move(request));
  if (response.status == 200) co_return io::parse_json(response.body, "the reply from " + route);
  api_known_until_ = long_ago;
  throw Failure("{}{} answers with status {}", label_, route, response.status);
}

Task<std::set<std::string>> Scheduler::retire_by_api(Names addresses) {
  io::Json body{{"workers", addresses}};
  co_return read_addresses(co_await post("/api/v1/retire_workers", std::move(body), longest_retirement));
}

class Scheduler::PluginControl : public Control {
 public:
  explicit PluginControl(Scheduler& scheduler) : scheduler_(scheduler) {}

  Task<io::Json> call(std::string op, io::Json arguments, Duration timeout) override {
    return scheduler_.post(plugin_routes + op, std::move(arguments), timeout);
  }

  Task<io::Json> tell(Order order, Names addresses) override {
    static constexpr std::array ops{"reopen", "begin_assigned", "show_stacks", "stay_away"};
    io::Json arguments{{"workers", addresses}};
    return call(ops.at(static_cast<std::size_t>(order)), std::move(arguments), longest_retirement);
  }

  Task<> bar(Names names) override {
    io::Json arguments{{"names", names}};
    co_await call("bar", std::move(arguments), scheduler_.timeout_);
  }

 private:
  Scheduler& scheduler_;
};

std::shared_ptr<Control> Scheduler::plugin_control() { return std::make_shared<PluginControl>(*this); }

}  // namespace ebb::dask
