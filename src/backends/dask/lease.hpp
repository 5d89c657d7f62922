#pragma once

#include "port_watch.hpp"
#include "scheduler.hpp"

namespace ebb::dask {

// Keeps the lease in the scheduler's metadata, through the plugin or its own port.
class MetadataLease {
 public:
  MetadataLease(Scheduler& scheduler, const Connection& connection, const runtime::Context& context,
                const policy::Pool& pool)
      : scheduler_(scheduler),
        port_(connection, pool),
        timeout_(connection.timeout),
        key_(fmt::format("ebb-lease {} {}", context.owner, context.pool)) {}

  Task<std::string> read();
  Task<> write(std::string text);

 private:
  Task<io::Json> call(std::string op, io::Json arguments);

  Scheduler& scheduler_;
  PortWatch port_;  // its own, so that an outage which it meets is not taken for a closed port
  Duration timeout_;
  std::string key_;
  std::shared_ptr<Control> control_;  // the way that worked last
};

}  // namespace ebb::dask
