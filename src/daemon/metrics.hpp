#pragma once

#include <optional>

#include "ebb/io/http_server.hpp"
#include "ebb/policy/policy.hpp"

namespace ebb::daemon {

class Daemon;

// Serves /metrics and the health routes.
class MetricsServer {
 public:
  explicit MetricsServer(const Daemon& daemon) : daemon_(daemon) {}

  // Throws Failure, and then stays where it was.
  void move_to(const std::optional<policy::Endpoint>& endpoint);

 private:
  void listen(const std::optional<policy::Endpoint>& endpoint);
  io::Page answer(std::string_view path);

  const Daemon& daemon_;
  std::optional<policy::Endpoint> endpoint_;
  std::optional<io::HttpServer> server_;
  std::string metrics_;
  Instant metrics_good_until_ = long_ago;
};

}  // namespace ebb::daemon
