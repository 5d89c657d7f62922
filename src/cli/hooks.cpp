// The commands that schedulers and the packages run.
#include <fmt/core.h>

#include "commands.hpp"
#include "ebb/backends/registry.hpp"
#include "ebb/daemon/connect_check.hpp"

namespace ebb::cli {

int release(const Options& options) {
  daemon::release_all(policy::load(options.policy_file, backends::schema()));
  return 0;
}

// Any other exit code would fail the job that it runs for.
int run_hook(const std::string& name) {
  try {
    io::run_to_end(backends::registry().hooks.at(name)());
  } catch (const std::exception& error) {
    fmt::print(stderr, "ebb: {}\n", error.what());
  }
  return 0;
}

}  // namespace ebb::cli
