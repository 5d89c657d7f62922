#pragma once

#include "ebb/pool/probe.hpp"
#include "scheduler.hpp"

namespace ebb::probes::dask {

struct Connection {
  Transport transport;
  std::string label;                             // for messages
  std::optional<std::string> scheduler_address;  // by default, the one that the scheduler reports
  Duration timeout = 10s;
};

std::shared_ptr<pool::Probe> make_probe(Connection connection, const pool::Context& context,
                                        std::shared_ptr<const policy::Pool> pool);

}  // namespace ebb::probes::dask
