#include "ebb/runtime/scaler.hpp"
#include "recipe.hpp"

namespace ebb::slurm {
namespace {

using runtime::Batch;

// The site's own programs follow the power states that the probe sets, so nothing is left to do.
class PowerSavingScaler : public runtime::Scaler {
 public:
  Task<std::vector<StartResult>> start(Batch batch) override {
    co_return runtime::same_result(batch.names, StartResult::Outcome::accepted);
  }
  Task<std::vector<StartResult>> resume_start(Batch batch) override { return start(std::move(batch)); }
  Task<> stop(Batch /*batch*/) override { co_return; }
  Task<std::vector<Listed>> list() override { co_return std::vector<Listed>(); }
  Task<runtime::Findings> check(std::vector<Batch> /*samples*/) override { co_return runtime::Findings(); }
  [[nodiscard]] std::size_t batch_size(Verb /*verb*/) const override { return unbounded; }
};

struct PowerSavingRecipe : runtime::ScalerRecipe {
  [[nodiscard]] std::shared_ptr<runtime::Scaler> make(const runtime::Context& /*context*/) const override {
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

}  // namespace ebb::slurm
