#include "client.hpp"

#include <algorithm>

#include <cctz/time_zone.h>

#include "ebb/io/journal.hpp"

namespace ebb::kube {
namespace {

constexpr std::size_t connections = 8;
constexpr Duration config_life = 10s;
constexpr Duration call_timeout = 30s;
constexpr int most_throttles = 8;

std::string message_of(const io::Response& response) {
  const std::string message =
      text_at(Json::parse(response.body.substr(0, 65536), nullptr, false), {"message"});
  return excerpt(message.empty() ? response.body : message, 400);
}

// By the plugin's own word. It runs on this machine, so its clock is ours.
Instant expiry_of(const Json& status) {
  cctz::time_point<cctz::seconds>
      expiry;  // in seconds, as "never" is often written as a year that overflows WallTime
  if (!cctz::parse("%Y-%m-%dT%H:%M:%E*S%Ez", text_at(status, {"expirationTimestamp"}), cctz::utc_time_zone(),
                   &expiry))
    return never;
  const Moment now = io::moment();
  const auto left = expiry - std::chrono::floor<cctz::seconds>(now.wall);
  return now.instant + Duration(std::clamp<cctz::seconds>(left, 0s, 24h)) / 10 * 9;
}

Duration retry_after(const io::Response& response) {
  const auto header = response.headers.find("retry-after");
  const auto seconds = header == response.headers.end() ? 1 : to_integer(header->second).value_or(1);
  return std::chrono::seconds(std::clamp<std::int64_t>(seconds, 1, 60));
}

}  // namespace

Refusal::Refusal(const io::Response& response)
    : Failure("the API server answers {}: {}", response.status, message_of(response)),
      status(response.status) {}

std::shared_ptr<Client> Client::shared(const Access& access) {
  static std::map<std::string, std::weak_ptr<Client>> clients;
  auto client = clients[access.key()].lock();
  if (!client) clients[access.key()] = client = std::make_shared<Client>(access);
  return client;
}

Task<> Client::run_plugin(io::Command plugin) {
  const std::string program = plugin.arguments[0];
  const io::Exit exit = co_await io::run(std::move(plugin));
  if (exit.code != 0) throw Failure("the credential plugin {} {}", program, exit.describe());
  plugin_status_ = at(io::parse_json(exit.output, "the credential plugin's output"), {"status"});
  plugin_valid_until_ = expiry_of(plugin_status_);
}

Task<> Client::authorise(io::Request* request) {
  io::Slots::Slot turn;
  if (io::now() >= loaded_until_) turn = co_await renewal_.wait();
  if (io::now() >= loaded_until_) {
    Config config = load_config(access_);
    if (config.plugin && io::now() >= plugin_valid_until_) co_await run_plugin(*config.plugin);
    if (config.plugin) config.token = text_at(plugin_status_, {"token"});
    if (config.plugin && plugin_status_.contains("clientKeyData")) {
      config.tls.certificate = text_at(plugin_status_, {"clientCertificateData"});
      config.tls.key = text_at(plugin_status_, {"clientKeyData"});
    }
    if (!api_ || api_->url().text() != config.server.text()) {
      api_.emplace(config.server, connections);
      relay_.emplace(config.server, unbounded);
    }
    api_->set_tls(config.tls);
    relay_->set_tls(config.tls);
    tls_ = config.tls;
    token_ = config.token;
    io::add_secret(token_);
    loaded_until_ = std::min(io::now() + config_life, config.plugin ? plugin_valid_until_ : never);
  }
  if (!token_.empty()) request->headers["Authorization"] = "Bearer " + token_;
}

Task<io::Response> Client::send(io::Request request) {
  bool renewed = false;
  for (int throttles = 0;;) {
    if (io::now() < throttled_until_) co_await io::sleep_until(throttled_until_);
    co_await authorise(&request);
    const std::string token = token_;
    io::Response response;
    try {
      response = co_await api_->send(request);
    } catch (const Failure& failure) {
      throw Failure("the API server {}: {}", api_->url().text(), failure.what());
    }
    if (response.status == 401 && !std::exchange(renewed, true)) {
      if (token == token_) loaded_until_ = plugin_valid_until_ = long_ago;
    } else if (response.status == 429 && ++throttles < most_throttles) {
      throttled_until_ = std::max(throttled_until_, io::now() + retry_after(response));
    } else {
      co_return response;
    }
  }
}

Task<io::Response> Client::relay(io::Request request) {
  co_await authorise(&request);
  io::Response response = co_await relay_->send(std::move(request));
  if (response.status == 401) loaded_until_ = long_ago;
  co_return response;
}

Task<Json> Client::call(std::string method, std::string path, Json body) {
  io::Request request{.method = method,
                      .target = std::move(path),
                      .timeout = call_timeout,
                      .body_limit = std::size_t{256} << 20};
  if (!body.is_null()) {
    request.headers["Content-Type"] = method == "PATCH" ? "application/merge-patch+json" : "application/json";
    request.body = io::dump_json(body);
  }
  const io::Response response = co_await send(std::move(request));
  if (response.status / 100 != 2) throw Refusal(response);
  co_return io::parse_json(response.body, "the API server's reply");
}

Task<Json> Client::get(std::string path) { return call("GET", std::move(path), nullptr); }

Task<Json> Client::create(std::string path, Json object) {
  return call("POST", std::move(path), std::move(object));
}

Task<std::optional<Json>> Client::find(std::string path) {
  try {
    co_return std::optional<Json>(std::in_place, co_await get(std::move(path)));
  } catch (const Refusal& refusal) {
    if (refusal.status != 404) throw;
  }
  co_return std::nullopt;
}

Task<> Client::patch(std::string path, std::string uid, Json changes) {
  changes["metadata"]["uid"] = uid;
  try {
    co_await call("PATCH", std::move(path), std::move(changes));
  } catch (const Refusal& refusal) {
    if (refusal.status != 404 && !contains(refusal.what(), "metadata.uid")) throw;
  }
}

Task<bool> Client::remove(std::string path, std::string uid) {
  Json options{{"preconditions", {{"uid", uid}}}, {"propagationPolicy", "Background"}};
  try {
    co_await call("DELETE", std::move(path), std::move(options));
  } catch (const Refusal& refusal) {
    if (refusal.status != 404 && refusal.status != 409) throw;
    co_return false;
  }
  co_return true;
}

Task<Names> Client::missing(std::vector<Right> rights) {
  const std::string reviews = Resource{"authorization.k8s.io/v1", "selfsubjectaccessreviews"}.path("");
  Names missing;
  for (const auto& right : rights) {
    for (const auto& verb : right.verbs) {
      Json review;
      review["spec"]["resourceAttributes"] = {{"group", right.resource.group()},
                                              {"resource", right.resource.plural},
                                              {"subresource", right.subresource},
                                              {"namespace", right.space},
                                              {"verb", verb}};
      const Json verdict = co_await create(reviews, std::move(review));
      if (at(verdict, {"status", "allowed"}) == true) continue;
      missing.push_back(fmt::format(
          "{} {}{}{} {}", verb, right.resource.plural, right.subresource.empty() ? "" : "/",
          right.subresource, right.space.empty() ? "in the whole cluster" : "in namespace " + right.space));
    }
  }
  co_return missing;
}

}  // namespace ebb::kube
