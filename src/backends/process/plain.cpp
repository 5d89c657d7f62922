// Workers as plain processes under the daemon's own account, each below a keeper.
#include <set>

#include "ebb/io/keeper.hpp"
#include "recipe.hpp"

namespace ebb::process {
namespace {

using io::Task;
using runtime::Batch;

constexpr Duration patience = 3s;  // between SIGTERM and SIGKILL

class PlainScaler : public runtime::Scaler, public std::enable_shared_from_this<PlainScaler> {
 public:
  PlainScaler(Recipe recipe, runtime::Context context)
      : recipe_(std::move(recipe)), context_(std::move(context)) {}

  Task<std::vector<StartResult>> start(Batch batch) override {
    const io::KeepOptions options{log_of(batch.names[0]), true};
    std::error_code no_log;
    create_directories(options.log.parent_path(), no_log);
    co_await io::start_kept(command_for(batch), options);
    context_.changed();
    co_return runtime::same_result(batch.names, StartResult::Outcome::accepted);
  }

  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    const std::vector<io::Kept> found = co_await find(batch.names[0]);
    co_return runtime::same_result(
        batch.names, found.empty() ? StartResult::Outcome::unknown : StartResult::Outcome::accepted);
  }

  Task<> stop(Batch batch) override {
    const std::string name = batch.names[0];
    const auto exit = exits_.find(name);
    const bool failed = exit != exits_.end() && exit->second.code != 0;
    const std::vector<io::Kept> found = co_await find(name);
    for (const auto& kept : found) co_await io::end_kept(kept, patience);
    std::error_code no_log;
    if (failed) {
      rename(log_of(name), log_of(context_.pool + ".last-failure"), no_log);
    } else {
      remove(log_of(name), no_log);
    }
  }

  Task<std::vector<Listed>> list() override {
    std::vector<io::Kept> found = co_await find(std::nullopt);
    std::vector<Listed> listing;
    std::set<std::string> names;
    for (auto& kept : found) {
      Listed& entry = listing.emplace_back(Listed{kept.tags["EBB_NAME"], kept.tags[version_tag]});
      names.insert(entry.name);
      if (const auto exit = exits_.find(entry.name); exit != exits_.end()) {
        entry.ended = true;
        entry.failed = exit->second.code != 0;
        entry.problem = "its process " + exit->second.describe();
      } else if (!watched_.contains(entry.name)) {
        entry.provisional = kept.processes == 1;  // its result may be a moment away
        io::spawn(watch(weak_from_this(), kept, entry.name));
      }
    }
    std::erase_if(exits_, [&](const auto& entry) { return !names.contains(entry.first); });
    watched_ = std::move(names);
    co_return listing;
  }

  // The list is this machine's own word.
  Task<bool> has_ended(std::string /*omitted*/) override { co_return true; }

  Task<runtime::Findings> check(std::vector<Batch> samples) override {
    const io::Command command = command_for(samples.at(0));
    co_return runtime::Findings{
        {Level::info,
         "workers would run " + io::find_program(command.arguments[0], command.environment).string()}};
  }

 private:
  [[nodiscard]] io::Command command_for(const Batch& batch) const {
    io::Command command = recipe_.command_for(context_, batch);
    command.environment.merge(io::inherited_environment());
    command.environment["EBB_VERB"] = "work";
    command.directory = context_.policy_dir;
    return command;
  }

  [[nodiscard]] Task<std::vector<io::Kept>> find(const std::optional<std::string>& name) const {
    io::Environment tags{{"EBB_OWNER", context_.owner}, {"EBB_POOL", context_.pool}, {"EBB_VERB", "work"}};
    if (name) {
      tags["EBB_NAME"] = *name;
    } else {
      tags.erase("EBB_OWNER");  // so that the pool can report those of another owner
    }
    return io::find_kept(tags);
  }

  [[nodiscard]] std::filesystem::path log_of(const std::string& name) const {
    return context_.state_dir / "logs" / (name + ".log");
  }

  static Task<> watch(std::weak_ptr<PlainScaler> weak, io::Kept kept, std::string name) {
    try {
      std::optional<io::Exit> exit;
      while (!exit && !weak.expired()) exit = co_await io::result_of(kept, io::now() + 10min);
      const auto self = weak.lock();
      if (!self || !exit) co_return;
      self->exits_[name] = std::move(*exit);
      self->context_.changed();
    } catch (const Failure&) {
      co_return;  // its keeper is gone, so only the regular list will notice its end
    }
  }

  Recipe recipe_;
  runtime::Context context_;
  std::set<std::string> watched_;
  std::map<std::string, io::Exit> exits_;
};

}  // namespace

std::shared_ptr<runtime::Scaler> make_plain_scaler(const Recipe& recipe, const runtime::Context& context) {
  return std::make_shared<PlainScaler>(recipe, context);
}

}  // namespace ebb::process
