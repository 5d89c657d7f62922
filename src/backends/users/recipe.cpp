#include "backends/users/recipe.hpp"

#include <grp.h>
#include <pwd.h>

#include "backends/dask/probe.hpp"
#include "backends/users/notebook.hpp"
#include "backends/users/users.hpp"
#include "ebb/runtime/scaler.hpp"

namespace ebb::users {
namespace {

std::shared_ptr<policy::ProbeSettings> read_probe(policy::Section& section, const policy::Pool& pool) {
  auto recipe = std::make_shared<Recipe>();
  recipe->identity = "users";
  recipe->reports_usage = true;
  recipe->sample_address = dask::sample_address;
  recipe->timeout = section["timeout"].duration(100ms).value_or(recipe->timeout);
  auto discover = section["discover"].section();
  recipe->users = discover["users"].texts();
  recipe->groups = discover["groups"].texts();
  const auto is_other = [](const auto& scaler) {
    return scaler && !std::dynamic_pointer_cast<const WorkerCommand>(scaler);
  };
  if (pool.shapes.empty() || std::ranges::any_of(pool.scalers, is_other))
    discover.field().error("users' clusters need `shapes`, and the process or the slurm_job scaler");
  if (pool.cleanup)
    discover.field().error("a user's cluster ends with its Python process, so `cleanup` has no use");
  return recipe;
}

}  // namespace

io::Task<runtime::Findings> Recipe::check(runtime::Context context, engine::PoolPolicy policy) const {
  runtime::Findings findings;
  for (const auto& user : users) {
    if (user != "*" && ::getpwnam(user.c_str()) == nullptr)
      findings.push_back({Level::error, "there is no user " + excerpt(user)});
  }
  for (const auto& group : groups) {
    if (::getgrnam(group.c_str()) == nullptr)
      findings.push_back({Level::error, "there is no group " + excerpt(group)});
  }
  if (findings.empty()) findings.push_back({Level::info, "its users and groups exist"});
  for (std::size_t i = 0; i < policy->scalers.size(); ++i) {
    // A local worker's command is looked for on its user's PATH.
    if (policy->scalers[i]->runs_on.empty()) continue;
    const auto scaler = runtime::make_scaler(context, *policy->scalers[i]);
    findings.append_range(co_await scaler->check(runtime::samples(context, policy, i)));
  }
  co_return findings;
}

void add_to(backends::Registry& registry) {
  auto& reader = registry.schema.probes.at("dask");
  reader = [other = reader](policy::Section& section, const policy::Pool& pool) {
    const policy::Node* discover = section.field().node()->find("discover");
    const bool is_ours =
        discover != nullptr && (discover->find("users") != nullptr || discover->find("groups") != nullptr);
    return is_ours ? read_probe(section, pool) : other(section, pool);
  };
}

}  // namespace ebb::users
