#include "process_table.hpp"

#include <fstream>
#include <set>

#include <sys/stat.h>
#include <unistd.h>

#include "ebb/io/waiting.hpp"

namespace ebb::io {
namespace {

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

Task<std::shared_ptr<const ProcessTable>> read_process_table() {
  static Slots reader;
  static std::shared_ptr<const ProcessTable> latest;
  static Instant began = long_ago;
  const Instant asked_at = now();
  const Slots::Slot turn = co_await reader.wait();
  if (began >= asked_at) co_return latest;
  const Instant beginning = now();
  const auto table = std::make_shared<ProcessTable>();
  const std::function<void()> read = [&] {
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      if (auto process = read_process(entry.path())) table->push_back(std::move(*process));
    }
  };
  co_await on_another_thread(read);
  began = beginning;
  co_return latest = table;
}

std::vector<pid_t> family_tagged(const ProcessTable& table, const std::string& tag,
                                 const std::string& value) {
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
