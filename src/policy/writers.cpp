#include "ebb/policy/writers.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ebb/model/failure.hpp"

namespace ebb::policy {
namespace {

namespace fs = std::filesystem;

constexpr int most_links = 40;  // as in Linux

std::optional<uid_t> trusted_account;

// Who else can change this file or folder, and what to do about it.
std::optional<std::string> other_writer(const fs::path& path, const struct stat& status, RunsAs use) {
  if (use == RunsAs::daemon && status.st_uid != 0 && status.st_uid != trusted_account) {
    const passwd* owner = ::getpwuid(status.st_uid);
    // The folder may well be someone's home.
    return fmt::format("{} belongs to {}; {}", path.string(),
                       owner != nullptr ? owner->pw_name : std::to_string(status.st_uid),
                       S_ISDIR(status.st_mode) ? "use a copy in a folder of root's, such as /etc/ebb"
                                               : "run: chown -h root " + path.string());
  }
  // In a sticky folder such as /tmp, nobody can replace another's file.
  if (S_ISLNK(status.st_mode) || (S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX) != 0))
    return std::nullopt;
  const bool by_all = (status.st_mode & S_IWOTH) != 0;
  if (!by_all && (use == RunsAs::worker || (status.st_mode & S_IWGRP) == 0)) return std::nullopt;
  return fmt::format("{0} is writable by {1}; run: chmod go-w {0}", path.string(),
                     by_all ? "everyone" : "its group");
}

// Walks the path as the kernel would, since each folder and link on the way could lead elsewhere.
std::optional<std::string> other_writer_along(const fs::path& path, RunsAs use, int& links) {
  fs::path reached;
  for (const auto& part : path) {
    const fs::path folder = reached;
    reached /= part;
    struct stat status{};
    if (::lstat(reached.c_str(), &status) != 0) {
      if (errno == ENOENT && ::stat(folder.c_str(), &status) == 0 &&
          (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
        return fmt::format("they could create {}", reached.string());
      return std::nullopt;
    }
    if (auto writer = other_writer(reached, status, use)) return writer;
    if (!S_ISLNK(status.st_mode)) continue;
    if (++links > most_links) return std::nullopt;
    if (auto writer = other_writer_along(folder / read_symlink(reached), use, links)) return writer;
  }
  return std::nullopt;
}

std::optional<fs::path> locate(const std::string& program) {
  if (contains(program, "/")) return program;
  const char* path = std::getenv("PATH");
  for (const auto folder : split(path == nullptr ? "" : path, ':')) {
    if (fs::path file = fs::path(folder) / program; ::access(file.c_str(), X_OK) == 0) return file;
  }
  return std::nullopt;
}

bool is_interpreter(const fs::path& program) {
  const std::string name = program.filename();
  return name.starts_with("python") || contains(Names{"sh", "bash", "dash", "zsh", "perl", "ruby"}, name);
}

}  // namespace

void limit_writers_to(uid_t account) { trusted_account = account; }

void check_writers(const fs::path& file, RunsAs use) {
  if (!trusted_account) return;
  int links = 0;
  if (const auto writer = other_writer_along(absolute(file), use, links))
    throw Failure("other users can write to {}, so a service may not use it: {}", file.string(), *writer);
}

void check_writers(const Names& command, const fs::path& directory, RunsAs use) {
  if (!trusted_account) return;
  if (const auto program = locate(command.at(0))) check_writers(*program, use);
  if (!is_interpreter(command[0])) return;
  for (std::size_t i = 1; i < command.size() && command[i] != "-c" && command[i] != "-m"; ++i) {
    std::error_code unseen;
    if (!is_regular_file(directory / command[i], unseen)) continue;
    check_writers(directory / command[i], use);
    break;
  }
}

}  // namespace ebb::policy
