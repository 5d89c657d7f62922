#pragma once

#include "backends/dask/probe.hpp"
#include "space.hpp"

namespace ebb::discovery {

// The way to one cluster's scheduler: its pod's address from inside Kubernetes, and the API server
// from outside. The scheduler is not trusted, and is shown no credentials but its own.
class Link {
 public:
  Link(std::shared_ptr<kube::Client> client, std::shared_ptr<const Scope> scope, std::string space,
       std::string service)
      : client_(std::move(client)),
        scope_(std::move(scope)),
        space_(std::move(space)),
        service_(std::move(service)) {}

  // With no Service in the objects, the scheduler can no longer be reached.
  void update(const ClusterObjects& objects);
  // What its workers dial.
  [[nodiscard]] std::string scheduler_address() const;
  // Throws Silence only if the silence is the scheduler's own.
  static Task<io::Response> send(std::shared_ptr<Link> self, io::Request request);
  // To the scheduler's own port.
  static Task<std::shared_ptr<io::Stream>> dial(std::shared_ptr<Link> self, Duration timeout);
  [[nodiscard]] std::string advice_on_port() const;

 private:
  Task<io::Response> relay(io::Request request);
  Task<std::shared_ptr<io::Stream>> connect(Duration timeout);

  std::shared_ptr<kube::Client> client_;
  std::shared_ptr<const Scope> scope_;
  std::string space_;
  std::string service_;
  bool exists_ = false;
  std::string http_port_;
  std::string comm_port_;
  std::string secret_;  // that holds its key, if it speaks TLS
  std::string pod_;     // empty unless its scheduler runs
  std::string pod_address_;
  std::string comm_port_on_pod_;
  std::string trouble_;          // with its pod
  bool may_be_working_ = false;  // in spite of that
  std::optional<io::HttpClient> direct_;
};

}  // namespace ebb::discovery
