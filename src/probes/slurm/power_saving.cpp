#include <unordered_set>

#include "ebb/pool/scaler.hpp"
#include "recipe.hpp"

namespace ebb::probes::slurm {
namespace {

using pool::Batch;

class PowerSavingScaler : public pool::Scaler {
 public:
  PowerSavingScaler(const Route& route, std::unordered_set<std::string> nodes)
      : controller_(route.open([](const std::string&, Duration) {})), nodes_(std::move(nodes)) {}

  Task<std::vector<StartResult>> start(Batch batch) override {
    const NodeUpdate power_up{.state = "power_up"};
    co_await controller_->update(batch.names, power_up);
    co_return pool::same_result(batch.names, StartResult::Outcome::accepted);
  }

  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    co_return pool::same_result(batch.names, StartResult::Outcome::accepted);
  }

  // Slurm itself waits for any job before it calls SuspendProgram.
  Task<> stop(Batch batch) override {
    const NodeUpdate power_down{.state = "power_down_asap"};
    co_await controller_->update(co_await powered(batch.names), power_down);
    for (const Instant deadline = io::now() + 5min; io::now() < deadline; co_await io::sleep_for(500ms)) {
      const Names left = co_await powered(batch.names);
      if (left.empty()) co_return;
    }
    throw Failure("Slurm has not powered it down; is SuspendTime set?");
  }

  Task<std::vector<Listed>> list() override {
    std::vector<Listed> listing;
    for (auto& name : co_await powered(Names())) {
      if (nodes_.contains(name)) listing.push_back({std::move(name)});
    }
    co_return listing;
  }

  Task<pool::Findings> check(std::vector<Batch> /*samples*/) override { co_return pool::Findings{}; }
  [[nodiscard]] std::size_t batch_size(Verb /*verb*/) const override { return 1000; }

 private:
  Task<Names> powered(Names names) {
    Names up;
    for (auto& node : co_await controller_->nodes(std::move(names))) {
      if (is_powered(node)) up.push_back(std::move(node.name));
    }
    co_return up;
  }

  std::shared_ptr<Controller> controller_;
  std::unordered_set<std::string> nodes_;
};

struct PowerSavingRecipe : pool::ScalerRecipe {
  Route route;
  std::unordered_set<std::string> nodes;

  [[nodiscard]] std::shared_ptr<pool::Scaler> make(const pool::Context& /*context*/) const override {
    return std::make_shared<PowerSavingScaler>(route, nodes);
  }
};

}  // namespace

std::shared_ptr<policy::ScalerSettings> make_power_saving_scaler(const Route& route,
                                                                 const std::vector<policy::Shape>& shapes) {
  auto recipe = std::make_shared<PowerSavingRecipe>();
  recipe->identity = recipe->definition = "power_saving";
  recipe->list_every = 5s;
  recipe->list_is_exact = true;
  recipe->route = route;
  for (const auto& shape : shapes) recipe->nodes.insert(shape.nodes.begin(), shape.nodes.end());
  return recipe;
}

}  // namespace ebb::probes::slurm
