#pragma once

#include "control.hpp"
#include "probe.hpp"

namespace ebb::dask {

// The files with which Dask's own clients reach a scheduler at a tls:// address.
struct TlsFiles {
  std::filesystem::path authorities;
  std::filesystem::path certificate;
  std::filesystem::path key;
};

struct PortAddress {
  bool tls = false;
  std::string host;
  std::string port;

  // "tcp://host:8786", "tls://[::1]:8786" or "host:8786". Throws Failure.
  static PortAddress parse(const std::string& text);
  [[nodiscard]] std::string text() const;
  bool operator==(const PortAddress&) const = default;
};

PortRoute direct_route(const PortAddress& address, const std::optional<TlsFiles>& files);
// Throws Failure unless something answers there as Dask does.
Task<std::shared_ptr<Control>> open_port(PortRoute route, Duration timeout);

}  // namespace ebb::dask
