#include "recipe.hpp"

#include "ebb/io/service.hpp"
#include "ebb/scalers/dask_arguments.hpp"
#include "ebb/scalers/process.hpp"
#include "ebb/scalers/secrets.hpp"

namespace ebb::scalers {
namespace process {

std::string Recipe::version(const policy::Shape& shape) const {
  return version_of(join(command, "\n"), env, shape);
}

std::shared_ptr<pool::Scaler> Recipe::make(const pool::Context& context) const {
  guard_secrets(env);
  return io::is_service() ? make_unit_scaler(*this, context) : make_plain_scaler(*this, context);
}

io::Command Recipe::command_for(const pool::Context& context, const pool::Batch& batch) const {
  const policy::Variables values = pool::placeholders(context, batch);
  io::Command made{fit_dask_worker(policy::expand(command, values), batch.names.at(0), *batch.shape),
                   pool::environment(values, env)};
  made.environment[version_tag] = batch.shape->version;
  return made;
}

}  // namespace process

std::shared_ptr<policy::ScalerSettings> read_process_scaler(policy::Section& section,
                                                            const policy::Pool& /*pool*/,
                                                            const std::vector<policy::Shape>& /*shapes*/) {
  auto recipe = std::make_shared<process::Recipe>();
  recipe->identity = "process";
  recipe->list_is_exact = true;
  recipe->stops_at_once = true;
  recipe->command =
      policy::read_command(section.require("command"), policy::worker_placeholders(), policy::RunsAs::worker);
  recipe->env = policy::read_environment(section["env"]);
  recipe->list_every = section["list_every"].duration(100ms).value_or(30s);
  return recipe;
}

}  // namespace ebb::scalers
