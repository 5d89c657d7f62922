#include "ebb/io/process_table.hpp"

#include <fstream>
#include <set>

#include <sys/stat.h>
#include <unistd.h>

namespace ebb::io {
namespace {

// Stopping a thousand workers must not read /proc a thousand times.
constexpr Duration shelf_life = 20ms;
Instant read_at = long_ago;

std::optional<Process> read_process(const std::filesystem::path& directory) {
  const auto id = to_integer(directory.filename().string());
  struct stat owner{};
  if (!id || *id == ::getpid() || ::stat(directory.c_str(), &owner) != 0 || owner.st_uid != ::geteuid()) {
    return std::nullopt;
  }
  std::string status;
  std::getline(std::ifstream(directory / "stat"), status, '\0');
  const auto fields = words(std::string_view(status).substr(status.rfind(')') + 1));
  if (fields.size() < 2 || fields[0] == "Z") return std::nullopt;

  Process process{static_cast<pid_t>(*id), static_cast<pid_t>(to_integer(fields[1]).value_or(0)), {}};
  std::ifstream environment(directory / "environ");
  for (std::string entry; std::getline(environment, entry, '\0');) {
    const auto equals = entry.find('=');
    if (entry.starts_with("EBB_")) process.tags.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return process;
}

}  // namespace

const std::vector<Process>& process_table() {
  static std::vector<Process> table;
  if (now() < read_at + shelf_life) return table;
  table.clear();
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    if (auto process = read_process(entry.path())) table.push_back(std::move(*process));
  }
  read_at = now();
  return table;
}

void forget_process_table() { read_at = long_ago; }

std::vector<pid_t> family_tagged(const std::string& tag, const std::string& value) {
  const auto& table = process_table();
  std::set<pid_t> family;
  for (bool grew = true; std::exchange(grew, false);) {
    for (const auto& process : table) {
      const auto found = process.tags.find(tag);
      if (family.contains(process.parent) || (found != process.tags.end() && found->second == value)) {
        grew = family.insert(process.id).second || grew;
      }
    }
  }
  return {family.begin(), family.end()};
}

}  // namespace ebb::io
