#pragma once

#include "ebb/io/http.hpp"
#include "ebb/io/stream.hpp"
#include "ebb/runtime/probe.hpp"

namespace ebb::dask {

inline constexpr const char* sample_address = "tcp://scheduler:8786";

// Sends a request for a route of one scheduler, by whatever way leads there.
using Transport = std::function<io::Task<io::Response>(io::Request)>;

// A way that may lead to the scheduler's own port, the one that workers dial.
struct PortRoute {
  std::string label;
  std::function<io::Task<std::shared_ptr<io::Stream>>(Duration timeout)> dial;
};

struct Connection {
  Transport transport;
  std::string label;                             // for messages
  std::optional<std::string> scheduler_address;  // by default, the one that the scheduler reports
  Duration timeout = 10s;
  // In the order in which to try them, given the address that the scheduler reports.
  std::function<std::vector<PortRoute>(const std::string&)> port_routes{};
  std::string advice_on_port{};  // for when none leads there
};

std::shared_ptr<runtime::Probe> make_probe(Connection connection, const runtime::Context& context,
                                           std::shared_ptr<const policy::Pool> pool);

}  // namespace ebb::dask
