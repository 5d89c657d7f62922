#include "ebb/io/other_account.hpp"

#include <fstream>

#include <pwd.h>
#include <unistd.h>

#include "ebb/io/json.hpp"
#include "ebb/io/service.hpp"
#include "ebb/io/systemd.hpp"
#include "ebb/io/waiting.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::io {
namespace {

namespace fs = std::filesystem;

// As the unit file has them.
const fs::path requests = "/run/ebb/as";
const fs::path allowed_users = "/etc/ebb/users";

Task<> run_in_unit(std::string user, Command command) {
  if (!exists(allowed_users / user))
    throw Failure("to let ebb act as {0}, run: install -D /dev/null {1}/{0}", user, allowed_users.string());
  // A unit runs once at a time.
  static std::map<std::string, Slots> turns;
  const Slots::Slot turn = co_await turns[user].wait();
  create_directories(requests);
  permissions(requests, fs::perms::owner_all);
  if (!(std::ofstream(requests / user) << describe_for_unit(command)).flush())
    throw Failure("cannot write into {}", requests.string());
  const std::string unit = fmt::format("ebb-as@{}.service", user);
  // Not "start", which would join a run that an earlier daemon began.
  const bool is_done = co_await run_unit_job(UnitJob::restart, unit, command.timeout);
  remove(requests / user);
  if (!is_done) throw Failure("{} failed as {}; see journalctl -u {}", command.arguments[0], user, unit);
}

}  // namespace

Task<> run_as(std::string user, Command command) {
  const passwd* account = ::getpwnam(user.c_str());
  if (account == nullptr) throw Failure("there is no user {}", user);
  const bool is_us = account->pw_uid == ::geteuid();
  if (is_us && is_service()) throw Failure("workers may not run under ebb's own account, {}", user);
  command.environment.merge(Environment{{"HOME", account->pw_dir}, {"USER", user}, {"LOGNAME", user}});
  if (is_service()) co_return co_await run_in_unit(user, std::move(command));
  if (!is_us && ::geteuid() != 0) throw Failure("only root, or ebb as a service, can act as {}", user);
  if (!is_us) {
    command.arguments.insert(command.arguments.begin(),
                             {"setpriv", "--init-groups", fmt::format("--reuid={}", account->pw_uid),
                              fmt::format("--regid={}", account->pw_gid), "--"});
  }
  co_await run_successfully(std::move(command));
}

std::string describe_for_unit(const Command& command) {
  return dump_json({{"arguments", command.arguments}, {"environment", command.environment}});
}

void become_described_command() {
  Command command;
  const auto directory = command.environment.extract("CREDENTIALS_DIRECTORY");
  if (!directory) throw Failure("this command is only for ebb's own units");
  std::string text;
  std::getline(std::ifstream(directory.mapped() + "/command"), text);
  const Json description = parse_json(text, "the description of the command");
  command.arguments = description.at("arguments");
  for (const auto& [name, value] : description.at("environment").items()) command.environment[name] = value;
  become(command);
}

}  // namespace ebb::io
