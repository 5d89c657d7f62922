#include "recipe.hpp"

#include "backends/slurm/slurm.hpp"
#include "ebb/policy/command_line.hpp"

namespace ebb::slurm {
namespace {

std::optional<RestOptions> read_rest_options(policy::Section& section) {
  RestOptions rest;
  rest.url = section["url"].parse(io::Url::parse).value_or(io::Url{});
  rest.token_file = section["token_file"].path();
  rest.token_command = policy::read_command(section["token_command"], {});
  rest.ca_file = section["ca_file"].path();
  rest.user = section["user"].text().value_or("");
  std::ignore = section["counts_memory"].boolean();  // policies may hold it, and it has no effect
  if (rest.token_file && !rest.token_command.empty())
    section["token_command"].error("give either this or token_file");
  if (section["url"]) return rest;
  for (const char* key : {"token_file", "token_command", "ca_file", "user", "counts_memory"}) {
    if (section[key]) section[key].error("this is for slurmrestd, which needs a `url`");
  }
  return std::nullopt;
}

}  // namespace

std::shared_ptr<policy::ProbeSettings> read_probe(policy::Section& section, const policy::Pool& pool) {
  auto recipe = std::make_shared<SlurmRecipe>();
  Route& route = recipe->route;
  recipe->interval = 250ms;
  recipe->partitions = section["partitions"].texts();
  const bool power_saving = section["power_saving"].boolean().value_or(false);
  route.commands.conf = section["conf"].path();
  route.commands.timeout = section["timeout"].duration(100ms).value_or(route.commands.timeout);
  route.rest = read_rest_options(section);
  recipe->identity =
      "slurm " + (route.rest ? route.rest->url.text() : route.commands.conf.value_or("").string());
  recipe->picks_nodes = true;
  recipe->cluster = cluster_of(route.commands);
  if (power_saving) {
    recipe->machines = Operator::slurm;
    recipe->own_scaler = make_power_saving_scaler();
  }
  for (const auto& shape : pool.shapes) {
    const auto error = [&](const char* message) {
      section.field().source().error(shape.line, shape.name + ": " + message);
    };
    if (!shape.size.named.empty()) error("dask_resources mean nothing to Slurm");
    if (!shape.nodes.empty() && !shape.features.empty()) error("with `nodes`, the features come from Slurm");
    if (!shape.nodes.empty()) continue;
    if (power_saving)
      error("with power_saving, a shape needs `nodes`");
    else if ((shape.size.memory == 0 && !pool.asks_for_size(shape)) || shape.size.millicores % one_core != 0)
      error("a shape without `nodes` needs `memory`, and whole `cores`");
  }
  return recipe;
}

}  // namespace ebb::slurm
