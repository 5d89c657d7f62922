#pragma once

#include <filesystem>
#include <optional>

#include "ebb/io/child.hpp"
#include "ebb/io/http.hpp"
#include "ebb/policy/reader.hpp"

namespace ebb::kube {

// How the policy says to reach an API server.
struct Access {
  // With none: the pod's own account, else $KUBECONFIG, else ~/.kube/config.
  std::optional<std::filesystem::path> kubeconfig;
  std::string context;

  // Reads the keys `kubeconfig` and `context`.
  static Access read(policy::Section& section);
  [[nodiscard]] std::string key() const { return kubeconfig.value_or("").string() + "#" + context; }
  [[nodiscard]] bool in_cluster() const;
};

// What that comes to at the moment. Files may change, as credentials rotate.
struct Config {
  io::Url server;
  io::Tls tls;
  std::string default_namespace = "default";
  std::string token;
  std::optional<io::Command> plugin;  // prints an ExecCredential
};

// Throws Failure.
Config load_config(const Access& access);

}  // namespace ebb::kube
