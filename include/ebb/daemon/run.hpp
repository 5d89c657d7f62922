#pragma once

#include <filesystem>

namespace ebb::daemon {

// Until SIGTERM or SIGINT, which leave every worker running. Throws BadPolicy or Failure if it cannot begin.
void run(const std::filesystem::path& policy_file, bool dry_run);

}  // namespace ebb::daemon
