#include "scheduler.hpp"

#include "ebb/io/journal.hpp"
#include "ebb/io/json.hpp"
#include "ebb/policy/reader.hpp"

namespace ebb::probes::dask {
namespace {

constexpr Duration rediscover_after = 1min;
constexpr Duration longest_retirement = 10min;
const std::string retire_route = "/api/v1/retire_workers";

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
    metrics_missing_until_ = api_known_until_ = long_ago;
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
  co_return read_workers_page(co_await get("/info/main/workers.html"));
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

Task<Names> Scheduler::retire(Names addresses) {
  io::Request request{.method = "POST",
                      .target = retire_route,
                      .headers = {{"Content-Type", "application/json"}},
                      .body = io::dump_json({{"workers", addresses}}),
                      .timeout = longest_retirement};
  const io::Response response = co_await send(std::move(request));
  if (response.status != 200) {
    api_known_until_ = long_ago;
    throw Failure("{}{} answers with status {}", label_, retire_route, response.status);
  }
  const io::Json retired = io::parse_json(response.body, "the reply to retire_workers");
  std::erase_if(addresses, [&](const std::string& address) { return !retired.contains(address); });
  co_return addresses;
}

}  // namespace ebb::probes::dask
