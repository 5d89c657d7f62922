// Workers as instances of ebb-worker@.service. Each is described by a file that systemd hands to it as a
// credential, and that outlives both the daemon and its state directory.
#include <fstream>

#include "ebb/io/json.hpp"
#include "ebb/io/other_account.hpp"
#include "ebb/io/systemd.hpp"
#include "ebb/model/naming.hpp"
#include "recipe.hpp"

namespace ebb::process {
namespace {

using io::Task;
using runtime::Batch;
namespace fs = std::filesystem;

const fs::path descriptions = "/run/ebb/workers";  // as the unit file has it
constexpr Duration longest_job = 2min;

std::string unit_of(std::string_view name) {
  return fmt::format("ebb-worker@{}.service", Naming::id_in(name));
}

fs::path description_of(std::string_view name) { return descriptions / Naming::id_in(name); }

Task<std::string> activity_of(std::string name) {
  const std::vector<io::UnitState> states = co_await io::read_units(Names(1, unit_of(name)));
  co_return states.at(0).activity;
}

class UnitScaler : public runtime::Scaler {
 public:
  UnitScaler(Recipe recipe, runtime::Context context)
      : recipe_(std::move(recipe)), context_(std::move(context)) {}

  Task<std::vector<StartResult>> start(Batch batch) override {
    describe(batch);
    const std::string unit = unit_of(batch.names[0]);
    const bool has_started = co_await io::run_unit_job(io::UnitJob::start, unit, longest_job);
    remove(starting_flag(batch.names[0]));
    context_.changed();
    if (!has_started) throw Failure("its unit failed; see journalctl -u {}", unit);
    co_return runtime::same_result(batch.names, StartResult::Outcome::accepted);
  }

  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    remove(starting_flag(batch.names[0]));
    const bool described = exists(description_of(batch.names[0]));
    co_return runtime::same_result(
        batch.names, described ? StartResult::Outcome::accepted : StartResult::Outcome::unknown);
  }

  Task<> stop(Batch batch) override {
    const std::string name = batch.names[0];
    std::string activity = co_await activity_of(name);
    if (activity != "inactive") {
      const bool has_stopped = co_await io::run_unit_job(io::UnitJob::stop, unit_of(name), longest_job);
      if (!has_stopped) throw Failure("systemd did not stop {}", unit_of(name));
      activity = co_await activity_of(name);
    }
    if (activity == "failed") co_await io::reset_failed_unit(unit_of(name));
    remove(description_of(name));
    remove(starting_flag(name));
  }

  Task<std::vector<Listed>> list() override {
    std::vector<Listed> listing;
    // A worker that dies before it joins is missed by no scheduler.
    if (!listener_) listener_ = io::listen_to_workers(context_.changed);
    std::vector<std::size_t> started;
    Names units;
    const std::function<void()> read_descriptions = [&] {
      std::error_code none_yet;
      for (const auto& file : fs::directory_iterator(descriptions, none_yet)) {
        std::string text;
        if (file.path().has_extension() || !std::getline(std::ifstream(file.path()), text)) continue;
        const io::Json env = io::parse_json(text, file.path().string()).at("environment");
        if (env.at("EBB_POOL") != context_.pool) continue;
        listing.push_back({env.at("EBB_NAME"), env.at(version_tag).get<std::string>()});
        if (exists(starting_flag(listing.back().name))) continue;
        started.push_back(listing.size() - 1);
        units.push_back(unit_of(listing.back().name));
      }
    };
    co_await io::on_another_thread(read_descriptions);
    const std::vector<io::UnitState> states = co_await io::read_units(units);
    for (std::size_t i = 0; i < started.size(); ++i) {
      Listed& entry = listing[started[i]];
      entry.failed = states[i].activity == "failed";
      entry.ended = entry.failed || states[i].activity == "inactive";
      if (!entry.ended) continue;
      const std::string how =
          entry.failed ? fmt::format("failed ({}, status {})", states[i].result, states[i].status) : "ended";
      entry.problem = fmt::format("its unit {}; see journalctl -u {}", how, units[i]);
    }
    co_return listing;
  }

  // The list is this machine's own word.
  Task<bool> has_ended(std::string /*omitted*/) override { co_return true; }

  Task<runtime::Findings> check(std::vector<Batch> /*samples*/) override {
    const runtime::Findings findings{{Level::info, "systemd answers"}};
    co_await activity_of("check");
    co_return findings;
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

  Recipe recipe_;
  runtime::Context context_;
  std::shared_ptr<void> listener_;
};

}  // namespace

std::shared_ptr<runtime::Scaler> make_unit_scaler(const Recipe& recipe, const runtime::Context& context) {
  return std::make_shared<UnitScaler>(recipe, context);
}

}  // namespace ebb::process
