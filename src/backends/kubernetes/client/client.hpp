#pragma once

#include <memory>

#include "config.hpp"
#include "ebb/io/stream.hpp"
#include "ebb/io/waiting.hpp"
#include "objects.hpp"

namespace ebb::kube {

using io::Task;

// The API server said no.
class Refusal : public Failure {
 public:
  explicit Refusal(const io::Response& response);
  int status;
};

struct Right {
  Resource resource;
  Names verbs;
  std::string space;  // empty for the whole cluster
  std::string subresource{};
};

// One API server under one account. Calls throw Refusal, or Failure if there is no answer.
class Client {
 public:
  // All who reach a server in the same way share a client, and so its connections and watches.
  static std::shared_ptr<Client> shared(const Access& access);
  explicit Client(Access access) : access_(std::move(access)) {}

  Task<Json> get(std::string path);
  // Nothing if it does not exist.
  Task<std::optional<Json>> find(std::string path);
  Task<Json> create(std::string path, Json object);
  // A merge patch that applies only to this very object, and does nothing if that is gone.
  Task<> patch(std::string path, std::string uid, Json changes);
  // Deletes this very object. Returns whether it still existed.
  Task<bool> remove(std::string path, std::string uid);
  // Renews rejected credentials, and waits as long as a busy server asks.
  Task<io::Response> send(io::Request request);
  // For the service proxy, where the status is someone else's word and a slow answer must hold up no other.
  Task<io::Response> relay(io::Request request);
  // A connection to a port of a pod, through the API server.
  Task<std::shared_ptr<io::Stream>> forward(std::string pod_path, std::string port, Duration timeout);

  // "create pods in namespace dask", for each that the account lacks.
  Task<Names> missing(std::vector<Right> rights);
  [[nodiscard]] const Access& access() const { return access_; }

 private:
  Task<> authorise(io::Request* request);
  Task<> run_plugin(io::Command plugin);
  Task<Json> call(std::string method, std::string path, Json body);

  Access access_;
  std::optional<io::HttpClient> api_;
  std::optional<io::HttpClient> relay_;
  io::Tls tls_;
  std::string token_;
  Instant loaded_until_ = long_ago;
  Json plugin_status_;
  Instant plugin_valid_until_ = long_ago;
  io::Slots renewal_;
  Instant throttled_until_ = long_ago;
};

}  // namespace ebb::kube
