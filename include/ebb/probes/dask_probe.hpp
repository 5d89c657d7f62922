#pragma once

#include "ebb/io/http.hpp"
#include "ebb/pool/probe.hpp"

namespace ebb::probes::dask {

// Sends a request for a route of one scheduler, by whatever way leads there.
using Transport = std::function<io::Task<io::Response>(io::Request)>;

struct Connection {
  Transport transport;
  std::string label;                             // for messages
  std::optional<std::string> scheduler_address;  // by default, the one that the scheduler reports
  Duration timeout = 10s;
};

std::shared_ptr<pool::Probe> make_probe(Connection connection, const pool::Context& context,
                                        std::shared_ptr<const policy::Pool> pool);

}  // namespace ebb::probes::dask
