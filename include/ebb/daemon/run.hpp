#pragma once

#include <filesystem>

namespace ebb::daemon {

struct RunOptions {
  bool dry_run = false;
  bool reloads_on_change = false;  // of the policy file
};

// Until SIGTERM or SIGINT, which leave every worker running. Throws BadPolicy or Failure if it cannot begin.
void run(const std::filesystem::path& policy_file, RunOptions options);

}  // namespace ebb::daemon
