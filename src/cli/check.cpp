#include <array>

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.hpp"
#include "ebb/backends/registry.hpp"
#include "ebb/cost/price_text.hpp"
#include "ebb/daemon/connect_check.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/io/json.hpp"
#include "ebb/policy/writers.hpp"

namespace ebb::cli {
namespace {

io::Json empty_report() {
  return {{"ok", true}, {"errors", io::Json::array()}, {"findings", io::Json::array()}};
}

// A daemon only keeps the old prices when a file is bad or not there yet, so a reload is not refused for it.
void check_price_files(const policy::Policy& policy) {
  Names errors;
  for (const auto& pool : policy.pools) {
    for (const auto& shape : pool->shapes) {
      if (!shape.price_feed || !shape.price_feed->file) continue;
      const auto& file = *shape.price_feed->file;
      try {
        if (exists(file))
          cost::read_prices(policy::read_file(file, cost::max_price_bytes), file, *shape.price_feed,
                            cost::Calendar(policy.timezone));
        else
          fmt::print(stderr, "warning: there is no {} yet\n", file.string());
      } catch (const Failure& failure) {
        if (!contains(errors, failure.what())) errors.emplace_back(failure.what());
      }
    }
  }
  if (!errors.empty()) throw policy::BadPolicy(join(errors, "\n"));
}

// A pod has no systemd, and the folder of its ConfigMap is open to all.
bool is_for_the_service(const std::filesystem::path& policy_file) {
  return absolute(policy_file).parent_path() == Options().policy_file.parent_path() &&
         std::filesystem::exists("/run/systemd/system");
}

// The state directory is the service's, once that has run. Before that, a check is run as the service or as
// root.
uid_t service_account(const std::filesystem::path& state_dir) {
  struct stat status{};
  if (::stat(state_dir.c_str(), &status) == 0) return status.st_uid;
  if (::geteuid() != 0) return ::geteuid();
  const passwd* account = ::getpwnam("ebb");
  return account != nullptr ? account->pw_uid : 0;
}

policy::Policy load(const Options& options) {
  try {
    if (is_for_the_service(options.policy_file))
      policy::limit_writers_to(service_account(policy::load_site(options.policy_file).state_dir));
    policy::Policy policy = policy::load(options.policy_file, backends::schema());
    check_price_files(policy);
    return policy;
  } catch (const policy::BadPolicy& bad) {
    io::Json report = empty_report();
    report["ok"] = false;
    for (const auto line : lines(bad.what())) report["errors"].push_back(line);
    if (options.json) fmt::print("{}\n", io::dump_json(report, 2));
    throw;
  }
}

}  // namespace

int check(const Options& options) {
  const policy::Policy policy = load(options);
  io::Json report = empty_report();
  if (!options.json) {
    fmt::print("{}: ok, {}\n", options.policy_file.string(), counted(std::ssize(policy.pools), "pool"));
  }
  if (options.connect) {
    constexpr std::array labels{"ok", "ok", "warning", "error"};
    for (const auto& [pool, findings] : daemon::check_connections(policy)) {
      for (const auto& finding : findings) {
        const char* label = labels.at(static_cast<std::size_t>(finding.level));
        const std::string text = printable(io::without_secrets(finding.text));
        if (finding.level == Level::error) report["ok"] = false;
        report["findings"].push_back({{"pool", pool}, {"level", label}, {"message", text}});
        if (!options.json) fmt::print("{:8} {}: {}\n", label, pool, text);
      }
    }
  }
  if (options.json) fmt::print("{}\n", io::dump_json(report, 2));
  return report["ok"] == true ? 0 : exit_failure;
}

}  // namespace ebb::cli
