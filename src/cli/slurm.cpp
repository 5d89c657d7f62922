// The commands that Slurm and the packages run.
#include "ebb/probes/slurm.hpp"

#include "ebb/cli/commands.hpp"
#include "ebb/daemon/connect_check.hpp"
#include "ebb/daemon/registry.hpp"

namespace ebb::cli {

int release(const Options& options) {
  daemon::release_nodes(policy::load(options.policy_file, daemon::schema()));
  return 0;
}

// Any other exit code would requeue the job.
int slurm_prolog(const Options& /*options*/) {
  try {
    if (const char* nodes = std::getenv("SLURM_JOB_NODELIST"))
      io::run_to_end(probes::await_slurm_nodes(nodes));
  } catch (const std::exception& error) {
    fmt::print(stderr, "ebb: {}\n", error.what());
  }
  return 0;
}

}  // namespace ebb::cli
