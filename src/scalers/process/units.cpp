// Workers as instances of ebb-worker@.service. Each is described by a file that systemd hands to it as a
// credential, and that outlives both the daemon and its state directory.
#include <fstream>

#include "ebb/io/json.hpp"
#include "ebb/io/other_account.hpp"
#include "ebb/model/naming.hpp"
#include "recipe.hpp"

namespace ebb::scalers::process {
namespace {

using io::Task;
using pool::Batch;
namespace fs = std::filesystem;

const fs::path descriptions = "/run/ebb/workers";  // as the unit file has it
constexpr Duration boot_watch = 1s;
constexpr int boot_watches = 15;

std::string unit_of(std::string_view name) {
  return fmt::format("ebb-worker@{}.service", Naming::id_in(name));
}

fs::path description_of(std::string_view name) { return descriptions / Naming::id_in(name); }

Task<io::Exit> systemctl(Names arguments) {
  arguments.insert(arguments.begin(), {"systemctl", "--no-ask-password"});
  io::Command command{.arguments = std::move(arguments), .timeout = 2min};
  io::Exit exit = co_await io::run(std::move(command));
  if (exit.code == 0) co_return exit;
  // Its first line gives the cause, and its last only advice.
  exit.errors = exit.errors.substr(0, exit.errors.find('\n'));
  const bool refused =
      contains(exit.errors, "Access denied") || contains(exit.errors, "authentication required");
  throw Failure("systemctl {}{}", exit.describe(),
                refused ? " (is polkitd installed, with ebb's rule?)" : "");
}

Task<io::Exit> systemctl(const char* verb, const std::string& name) {
  return systemctl({verb, "--", unit_of(name)});
}

using Properties = std::map<std::string, std::string>;

// By unit.
Task<std::map<std::string, Properties>> show(Names workers) {
  std::map<std::string, Properties> units;
  if (workers.empty()) co_return units;
  Names arguments{"show", "--property=Id,ActiveState,Result,ExecMainStatus", "--"};
  for (const auto& name : workers) arguments.push_back(unit_of(name));
  const io::Exit exit = co_await systemctl(std::move(arguments));
  Properties properties;
  for (const auto line : split(exit.output, '\n')) {
    if (const auto equals = line.find('='); equals != std::string_view::npos) {
      properties.emplace(line.substr(0, equals), line.substr(equals + 1));
    } else if (!properties.empty()) {
      const std::string id = properties["Id"];
      units[id] = std::exchange(properties, {});
    }
  }
  co_return units;
}

class UnitScaler : public pool::Scaler {
 public:
  UnitScaler(Recipe recipe, pool::Context context)
      : recipe_(std::move(recipe)), context_(std::move(context)) {}

  Task<std::vector<StartResult>> start(Batch batch) override {
    describe(batch);
    co_await systemctl("start", batch.names[0]);
    remove(starting_flag(batch.names[0]));
    if (std::exchange(*watches_left_, boot_watches) == 0)
      io::spawn(watch_boots(watches_left_, context_.changed));
    co_return pool::same_result(batch.names, StartResult::Outcome::accepted);
  }

  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    remove(starting_flag(batch.names[0]));
    const bool described = exists(description_of(batch.names[0]));
    co_return pool::same_result(batch.names,
                                described ? StartResult::Outcome::accepted : StartResult::Outcome::unknown);
  }

  Task<> stop(Batch batch) override {
    const std::string name = batch.names[0];
    auto units = co_await show(batch.names);
    if (units[unit_of(name)]["ActiveState"] != "inactive") {
      co_await systemctl("stop", name);
      units = co_await show(batch.names);
    }
    if (units[unit_of(name)]["ActiveState"] == "failed") co_await systemctl("reset-failed", name);
    remove(description_of(name));
    remove(starting_flag(name));
  }

  Task<std::vector<Listed>> list() override {
    std::vector<Listed> listing;
    Names started;
    std::error_code none_yet;
    for (const auto& file : fs::directory_iterator(descriptions, none_yet)) {
      if (file.path().has_extension()) continue;
      const io::Json env = io::parse_json(policy::read_file(file), file.path().string()).at("environment");
      if (env.at("EBB_POOL") != context_.pool) continue;
      listing.push_back({env.at("EBB_NAME"), env.at(version_tag).get<std::string>()});
      if (!exists(starting_flag(listing.back().name))) started.push_back(listing.back().name);
    }
    auto units = co_await show(std::move(started));
    for (auto& entry : listing) {
      Properties& unit = units[unit_of(entry.name)];
      entry.failed = unit["ActiveState"] == "failed";
      entry.ended = entry.failed || unit["ActiveState"] == "inactive";
      if (!entry.ended) continue;
      const std::string how =
          entry.failed ? fmt::format("failed ({}, status {})", unit["Result"], unit["ExecMainStatus"])
                       : "ended";
      entry.problem = fmt::format("its unit {}; see journalctl -u {}", how, unit_of(entry.name));
    }
    co_return listing;
  }

  // The list is this machine's own word.
  Task<bool> has_ended(std::string /*omitted*/) override { co_return true; }

  Task<pool::Findings> check(std::vector<Batch> /*samples*/) override {
    co_await systemctl("cat", "check");
    co_return pool::Findings{{Level::info, "ebb-worker@.service is installed"}};
  }

 private:
  // While this file exists, an inactive unit has not ended but is yet to start.
  static fs::path starting_flag(std::string_view name) { return description_of(name).concat(".starting"); }

  void describe(const Batch& batch) const {
    const io::Command command = recipe_.command_for(context_, batch);
    create_directories(descriptions);
    permissions(descriptions, fs::perms::owner_all);
    const fs::path draft = starting_flag(batch.names[0]);
    std::ofstream file(draft);
    file << io::describe_for_unit(command);
    if (!file.flush()) throw Failure("cannot write {}", draft.string());
    create_hard_link(draft, description_of(batch.names[0]));
  }

  // A worker that dies before it joins is missed by no scheduler, so the list is read often for a while.
  static Task<> watch_boots(std::shared_ptr<int> left, std::function<void()> changed) {
    for (; *left > 0; --*left) {
      co_await io::sleep_for(boot_watch);
      changed();
    }
  }

  Recipe recipe_;
  pool::Context context_;
  std::shared_ptr<int> watches_left_ = std::make_shared<int>(0);
};

}  // namespace

std::shared_ptr<pool::Scaler> make_unit_scaler(const Recipe& recipe, const pool::Context& context) {
  return std::make_shared<UnitScaler>(recipe, context);
}

}  // namespace ebb::scalers::process
