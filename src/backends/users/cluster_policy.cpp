#include "backends/users/cluster_policy.hpp"

#include "backends/process/recipe.hpp"
#include "backends/slurm/job_scaler.hpp"
#include "backends/users/probe.hpp"
#include "backends/users/recipe.hpp"
#include "ebb/model/units.hpp"
#include "ebb/policy/schedule.hpp"

namespace ebb::users {
namespace {

template <class Scaler>
std::shared_ptr<Scaler> serve_from(const std::shared_ptr<Notebook>& notebook,
                                   const runtime::ClusterRequest& request, engine::ScalerPolicy& settings) {
  const auto usual = std::dynamic_pointer_cast<const Scaler>(settings);
  if (!usual) return nullptr;
  auto scaler = std::make_shared<Scaler>(*usual);
  scaler->notebook = notebook;
  scaler->command = policy::expand(scaler->command, {{"python", request.python}});
  scaler->command.append_range(request.arguments);
  settings = scaler;
  return scaler;
}

policy::Shape shape_for(const policy::Pool& entry, const policy::AskedSize& asked) {
  const policy::AskedSize size = policy::within(asked, policy::largest_size(entry));
  policy::Shape shape = policy::resized(policy::nearest_shape(entry, size), size);
  if (size.gpus > 0) shape.size.named["GPU"] = shape.gpus;
  if (size.gpus == 0) shape.size.named.erase("GPU");
  return shape;
}

}  // namespace

int most_workers(const policy::Pool& entry) {
  return std::min(entry.allow.max.value_or(entry.max_per_cluster.value_or(unbounded)),
                  policy::highest_max(entry));
}

void refuse_excess(const policy::Pool& entry, const runtime::ClusterRequest& request) {
  const auto check = [&](const char* key, const auto& asked, const auto& allowed, const auto& format) {
    if (asked && allowed && *asked > *allowed)
      throw Failure("{} is more than pool {} allows: allow.{} is {}", format(*asked), entry.name, key,
                    format(*allowed));
  };
  const auto plain = [](int number) { return std::to_string(number); };
  const policy::AskedSize largest = policy::largest_size(entry);
  check("cores", request.size.millicores, largest.millicores, format_cores);
  check("memory", request.size.memory, largest.memory, format_size);
  check("gpus", request.size.gpus, largest.gpus, plain);
  check("min", std::optional(request.min), entry.allow.min, plain);
  check("max", std::optional(std::max({request.min, request.now, request.max.value_or(0)})),
        std::optional(most_workers(entry)), plain);
}

std::shared_ptr<const policy::Pool> cluster_policy(const policy::Pool& entry, const std::string& name,
                                                   const std::string& user,
                                                   const runtime::ClusterRequest& request,
                                                   const std::shared_ptr<Notebook>& notebook) {
  auto pool = std::make_shared<policy::Pool>(entry);
  pool->name = name;
  pool->discovers = pool->removed = false;
  pool->definition += request.text;
  pool->submitter.user = user;
  const int most = most_workers(entry);
  pool->max =
      std::min(most, std::max(request.now, request.max.value_or(entry.max_per_cluster.value_or(most))));
  pool->min = std::min(
      pool->max, std::max({entry.min, request.now, std::min(request.min, entry.allow.min.value_or(most))}));
  pool->surge = 1;
  for (auto& window : pool->schedule) {
    if (window.max) window.max = std::min(*window.max, pool->max);
    if (window.min) window.min = std::max(*window.min, pool->min);
  }
  if (request.size) pool->shapes = {shape_for(entry, request.size)};
  for (auto& settings : pool->scalers) {
    serve_from<process::Recipe>(notebook, request, settings);
    if (const auto jobs = serve_from<slurm::JobRecipe>(notebook, request, settings)) jobs->user = user;
  }
  for (auto& shape : pool->shapes) shape.version = pool->scalers[shape.scaler]->version(shape);

  auto probe = std::make_shared<NotebookProbeRecipe>();
  static_cast<policy::ProbeSettings&>(*probe) = recipe_of(entry);
  probe->identity = "cluster " + request.id;
  probe->notebook = notebook;
  probe->timeout = recipe_of(entry).timeout;
  pool->probe = std::move(probe);
  return pool;
}

}  // namespace ebb::users
