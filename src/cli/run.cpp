#include <unistd.h>

#include "ebb/cli/commands.hpp"
#include "ebb/daemon/daemon.hpp"
#include "ebb/io/service.hpp"
#include "ebb/policy/writers.hpp"

namespace ebb::cli {

int run(const Options& options) {
  if (io::is_service()) policy::limit_writers_to(::geteuid());
  daemon::Daemon(options.policy_file, options.dry_run).run();
  return 0;
}

}  // namespace ebb::cli
