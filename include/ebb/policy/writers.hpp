#pragma once

#include <cstdint>
#include <filesystem>

#include <sys/types.h>

#include "ebb/model/text.hpp"

// Whoever can change a file that steers a service has that service's rights.
namespace ebb::policy {

enum class RunsAs : std::uint8_t { daemon, worker };

// From now on, in this process, only root and `account` may be able to change such files. Until then the
// checks below pass everything.
void limit_writers_to(uid_t account);

// These throw Failure if someone else could change or replace the file, or create it. What runs only as a
// worker has none of the daemon's rights, and may be anyone's, but not everyone's.
void check_writers(const std::filesystem::path& file, RunsAs use = RunsAs::daemon);
// The program, and an interpreter's script. `directory` is where the command runs.
void check_writers(const Names& command, const std::filesystem::path& directory, RunsAs use);

}  // namespace ebb::policy
