#include "ebb/cli/commands.hpp"
#include "ebb/daemon/daemon.hpp"

namespace ebb::cli {

int run(const Options& options) {
  daemon::Daemon(options.policy_file, options.dry_run).run();
  return 0;
}

}  // namespace ebb::cli
