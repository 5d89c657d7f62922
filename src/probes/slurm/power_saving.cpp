#include "ebb/pool/scaler.hpp"
#include "recipe.hpp"

namespace ebb::probes::slurm {
namespace {

using pool::Batch;

// The site's own programs follow the power states that the probe sets, so nothing is left to do.
class PowerSavingScaler : public pool::Scaler {
 public:
  Task<std::vector<StartResult>> start(Batch batch) override {
    co_return pool::same_result(batch.names, StartResult::Outcome::accepted);
  }
  Task<std::vector<StartResult>> resume_start(Batch batch) override { return start(std::move(batch)); }
  Task<> stop(Batch /*batch*/) override { co_return; }
  Task<std::vector<Listed>> list() override { co_return std::vector<Listed>(); }
  Task<pool::Findings> check(std::vector<Batch> /*samples*/) override { co_return pool::Findings(); }
  [[nodiscard]] std::size_t batch_size(Verb /*verb*/) const override { return unbounded; }
};

struct PowerSavingRecipe : pool::ScalerRecipe {
  [[nodiscard]] std::shared_ptr<pool::Scaler> make(const pool::Context& /*context*/) const override {
    return std::make_shared<PowerSavingScaler>();
  }
};

}  // namespace

std::shared_ptr<policy::ScalerSettings> make_power_saving_scaler() {
  auto recipe = std::make_shared<PowerSavingRecipe>();
  recipe->identity = recipe->definition = "power_saving";
  recipe->list_every.reset();
  return recipe;
}

}  // namespace ebb::probes::slurm
