#include "memory.hpp"

#include "ebb/model/naming.hpp"
#include "ebb/runtime/scaler.hpp"

namespace ebb::runtime {
namespace {

// Stands in for settings that can no longer be read, so that their workers are held and reported.
struct UnreadableRecipe : ScalerRecipe {
  std::string problem;

  [[nodiscard]] std::shared_ptr<Scaler> make(const Context& /*context*/) const override {
    throw Failure("{}", problem);
  }
};

engine::ScalerPolicy scaler_in(const policy::Pool& pool, const std::string& identity) {
  const auto found = std::ranges::find(pool.scalers, identity, &policy::ScalerSettings::identity);
  return found != pool.scalers.end() ? *found : nullptr;
}

engine::ScalerPolicy scaler_of_shape(const policy::Pool& pool, const std::string& shape) {
  if (pool.scalers.empty()) throw Failure("the pool has no scaler");
  return pool.scalers[pool.shape_or_defaults(shape).scaler];
}

engine::ScalerPolicy read_scaler(store::Store& store, const policy::Pool& pool, const WorkerRecord& worker,
                                 const policy::Schema& schema) {
  if (auto present = scaler_in(pool, worker.scaler)) return present;
  try {
    const auto stored = store.pool_with_scaler(pool.name, worker.scaler);
    if (!stored) return scaler_of_shape(pool, worker.shape);
    const auto old = policy::parse_pool(stored->name, stored->definition, stored->file, schema);
    // A release may spell identities otherwise than the one that stored them.
    const auto same = scaler_in(*old, worker.scaler);
    return same ? same : scaler_of_shape(*old, worker.shape);
  } catch (const std::exception& error) {
    const auto unreadable = std::make_shared<UnreadableRecipe>();
    unreadable->identity = worker.scaler;
    unreadable->problem = last_line(error.what());
    return unreadable;
  }
}

plan::Hold hold_named(std::string_view name) {
  if (name == name_of(plan::Hold::paused)) return plan::Hold::paused;
  return name == name_of(plan::Hold::draining) ? plan::Hold::draining : plan::Hold::none;
}

}  // namespace

std::optional<engine::Memory> read_memory(store::Store& store, const policy::Pool& pool,
                                          const policy::Schema& schema) {
  const auto hold = store.hold(pool.name);
  if (!hold && entry_of(pool.name) != pool.name) return std::nullopt;
  const Moment now = io::moment();
  engine::Memory memory{hold_named(hold.value_or("")),
                        store.timers(pool.name),
                        {},
                        store.forecasts(pool.name),
                        store.open_runs(pool.name),
                        now.instant_of(WallTime(store.last_alive() * 1ms))};
  std::map<std::pair<std::string, std::string>, engine::ScalerPolicy> scalers;
  for (auto& [record, phase] : store.live_workers(pool.name, now)) {
    auto& scaler = scalers[{record.scaler, record.shape}];
    if (!scaler) scaler = read_scaler(store, pool, record, schema);
    memory.workers.push_back({std::move(record), phase, scaler});
  }
  return memory;
}

}  // namespace ebb::runtime
