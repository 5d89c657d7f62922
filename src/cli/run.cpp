#include "ebb/daemon/run.hpp"

#include <unistd.h>

#include "commands.hpp"
#include "ebb/io/service.hpp"
#include "ebb/policy/writers.hpp"

namespace ebb::cli {

int run(const Options& options) {
  if (io::is_service()) policy::limit_writers_to(::geteuid());
  daemon::run(options.policy_file, options.run);
  return 0;
}

}  // namespace ebb::cli
