#include "recipe.hpp"

#include "backends/dask/arguments.hpp"
#include "ebb/io/service.hpp"
#include "ebb/runtime/secrets.hpp"
#include "process.hpp"

namespace ebb::process {

std::string Recipe::version(const policy::Shape& shape) const {
  return version_of(join(command, "\n"), env, shape);
}

std::shared_ptr<runtime::Scaler> Recipe::make(const runtime::Context& context) const {
  runtime::guard_secrets(env);
  if (notebook) return make_notebook_scaler(*this, context);
  return io::is_service() ? make_unit_scaler(*this, context) : make_plain_scaler(*this, context);
}

io::Command Recipe::command_for(const runtime::Context& context, const runtime::Batch& batch) const {
  const policy::Variables values = runtime::placeholders(context, batch);
  io::Command made{dask::fit_dask_worker(policy::expand(command, values), batch.names.at(0), *batch.shape),
                   runtime::environment(values, env)};
  made.environment[version_tag] = batch.shape->version;
  return made;
}

namespace {

std::shared_ptr<policy::ScalerSettings> read_scaler(policy::Section& section, const policy::Pool& pool,
                                                    const std::vector<policy::Shape>& /*shapes*/) {
  auto recipe = std::make_shared<Recipe>();
  recipe->identity = "process";
  recipe->list_is_exact = true;
  recipe->stops_at_once = !pool.discovers;
  recipe->read(section, pool);
  recipe->env = policy::read_environment(section["env"]);
  recipe->list_every = section["list_every"].duration(100ms).value_or(pool.discovers ? 5s : 30s);
  return recipe;
}

}  // namespace

void add_to(backends::Registry& registry) { registry.schema.scalers["process"] = read_scaler; }

}  // namespace ebb::process
