#include "ebb/runtime/scaler.hpp"

#include <algorithm>

#include "ebb/model/hostlist.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"

namespace ebb::runtime {

std::string ScalerRecipe::version_of(std::string recipe, const policy::Variables& env,
                                     const policy::Shape& shape) {
  recipe += fmt::format("\n{} {} {} {}", shape.size.memory, describe(shape.size), shape.gpus,
                        join(shape.features, ","));
  for (const auto& [name, value] : env) recipe += fmt::format("\n{}={}", name, value);
  return digest(recipe, 10);
}

Task<std::shared_ptr<const policy::Pool>> with_sizes(Context context,
                                                     std::shared_ptr<const policy::Pool> pool) {
  const auto sized = std::make_shared<policy::Pool>(*pool);
  for (auto& shape : sized->shapes) {
    if (!pool->asks_for_size(shape)) continue;
    try {
      const auto scaler = make_scaler(context, *pool->scalers[shape.scaler]);
      const WorkerSize size = co_await scaler->size();
      if (shape.size.millicores == 0) shape.size.millicores = size.resources.millicores;
      if (shape.size.memory == 0) shape.size.memory = size.resources.memory;
      if (shape.gpus == 0) shape.gpus = size.gpus;
    } catch (const Failure& failure) {
      throw Failure("the size of shape {} is not known: {}", shape.name, failure.what());
    }
  }
  co_return sized;
}

std::vector<Batch> samples(const Context& context, const std::shared_ptr<const policy::Pool>& pool,
                           std::size_t scaler) {
  std::vector<Batch> batches;
  for (const auto& shape : pool->shapes) {
    if (shape.scaler != scaler) continue;
    batches.push_back({{Naming(context.owner, pool->name).make(shape.name, 0)},
                       {pool, &shape},
                       shape.size,
                       pool->probe->sample_address});
  }
  return batches;
}

policy::Variables placeholders(const Context& context, const Batch& batch) {
  const auto gpus = std::max(batch.shape->gpus, static_cast<int>(batch.size.amount("gpu")));
  return {{"name", batch.names.at(0)},
          {"hostlist", compress_hostlist(batch.names)},
          {"owner", context.owner},
          {"pool", std::string(entry_of(context.pool))},
          {"shape", batch.shape->name},
          {"cores", format_cores(batch.size.millicores)},
          {"memory", std::to_string(batch.size.memory)},
          {"memory_mib", std::to_string(batch.size.memory / mebibyte)},
          {"gpus", std::to_string(gpus)},
          {"scheduler", batch.scheduler}};
}

policy::Variables environment(const policy::Variables& placeholders, const policy::Variables& env) {
  policy::Variables variables;
  for (const auto& [name, value] : env) variables[name] = policy::expand(value, placeholders);
  for (const auto& [name, value] : placeholders) variables["EBB_" + upper(name)] = value;
  return variables;
}

std::vector<StartResult> same_result(const Names& names, StartResult::Outcome outcome,
                                     const std::string& problem) {
  std::vector<StartResult> results;
  for (const auto& name : names) results.push_back({name, outcome, problem});
  return results;
}

}  // namespace ebb::runtime
