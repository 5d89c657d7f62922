#include "ebb/pool/steward.hpp"

#include "ebb/io/child.hpp"
#include "ebb/pool/scaler.hpp"

namespace ebb::pool {
namespace {

class CommandSteward : public Steward {
 public:
  explicit CommandSteward(std::string owner) : owner_(std::move(owner)) {}

  Task<> remove(std::shared_ptr<const policy::Pool> pool, std::string /*cause*/) override {
    if (!pool->cleanup || pool->cleanup->command.empty()) co_return;
    const policy::Variables values{{"owner", owner_}, {"pool", pool->name}};
    io::Command command{.arguments = policy::expand(pool->cleanup->command, values),
                        .directory = pool->file.parent_path(),
                        .timeout = 10min};
    for (const auto& [name, value] : environment(values, {})) command.environment[name] = value;
    co_await io::run_successfully(std::move(command));
  }

 private:
  std::string owner_;
};

}  // namespace

std::shared_ptr<Steward> make_command_steward(std::string owner) {
  return std::make_shared<CommandSteward>(std::move(owner));
}

}  // namespace ebb::pool
