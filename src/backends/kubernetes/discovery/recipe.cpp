#include "recipe.hpp"

#include "backends/dask/probe.hpp"
#include "backends/kubernetes/client/protection.hpp"
#include "backends/kubernetes/kubernetes.hpp"
#include "backends/kubernetes/pods/scaler.hpp"

namespace ebb::discovery {

Task<runtime::Findings> Recipe::check(runtime::Context context,
                                      std::shared_ptr<const policy::Pool> policy) const {
  const auto client = kube::Client::shared(access);
  std::vector<kube::Right> rights;
  std::vector<kube::Right> for_cleanup;
  const bool has_operator =
      (co_await client->find(kube::Resource{dask_clusters.group_version, ""}.path(""))).has_value();
  const bool has_gateway =
      (co_await client->find(kube::Resource{gateway_clusters.group_version, ""}.path(""))).has_value();
  if (namespace_selector) rights.push_back({kube::namespaces, {"list", "watch"}, ""});
  for (const auto& scope : namespace_selector ? Names{""} : namespaces) {
    for (const auto& resource : {kube::services, kube::pods, dask_clusters, dask_autoscalers})
      rights.push_back({resource, {"list", "watch"}, scope});
    std::ranges::move(kube::Protection::rights(scope), std::back_inserter(rights));
    rights.push_back({kube::events, {"create"}, scope});
    if (!access.in_cluster()) rights.push_back({kube::services, {"get", "create"}, scope, "proxy"});
    if (!access.in_cluster()) rights.push_back({kube::pods, {"get", "create"}, scope, "portforward"});
    if (!policy->scalers.empty()) rights.push_back({kube::pods, {"get", "create", "delete"}, scope});
    if (has_operator && !policy->scalers.empty())
      rights.insert(rights.end(),
                    {{worker_groups, {"list", "watch"}, scope}, {deployments, {"delete"}, scope}});
    if (has_gateway)
      rights.insert(rights.end(), {{gateway_clusters, {"list", "watch"}, scope}, {secrets, {"get"}, scope}});
    if (!policy->cleanup) continue;
    if (has_gateway) rights.push_back({gateway_clusters, {"get", "delete"}, scope});
    for (const auto& resource : {kube::services, kube::pods, dask_clusters})
      rights.push_back({resource, {"get", "delete"}, scope});
    for (const char* plural : {"deployments", "replicasets", "statefulsets"})
      for_cleanup.push_back({{"apps/v1", plural}, {"get", "delete"}, scope});
  }
  runtime::Findings findings;
  for (const auto& right : co_await client->missing(rights))
    findings.push_back({Level::error, "the account may not " + right});
  for (const auto& right : co_await client->missing(for_cleanup)) {
    findings.push_back(
        {Level::warning, fmt::format("the account may not {}, so such a cluster cannot be deleted", right)});
  }
  const std::vector<kube::Right> for_standby{{leases, {"get", "create", "patch"}, lease_space()}};
  for (const auto& right : co_await client->missing(for_standby))
    findings.push_back(
        {Level::warning,
         fmt::format("the account may not {}, so a daemon on another machine would act beside this one",
                     right)});
  if (findings.empty())
    findings.push_back(
        {Level::info, "the API server answers, and the account has every right that it needs"});

  // The entry's own template is tried in its first namespace.
  for (std::size_t i = 0; i < policy->scalers.size() && !namespaces.empty(); ++i) {
    auto trial = dynamic_cast<const kube::KubernetesRecipe&>(*policy->scalers[i]);
    trial.access = access;
    trial.space = namespaces.front();
    const auto scaler = trial.make(context);
    for (auto& finding : co_await scaler->check(runtime::samples(context, policy, i))) {
      if (std::ranges::find(findings, finding.text, &runtime::Finding::text) == findings.end())
        findings.push_back(std::move(finding));
    }
  }
  co_return findings;
}

Task<> Recipe::release(runtime::Context context) const {
  const Names scopes = namespace_selector ? Names{""} : namespaces;
  for (const auto& scope : scopes)
    co_await kube::Protection::lift_all(kube::Client::shared(access), scope, context.owner);
}

}  // namespace ebb::discovery

std::shared_ptr<ebb::policy::ProbeSettings> ebb::kube::read_discovery(policy::Section& section,
                                                                      const policy::Pool& pool) {
  auto recipe = std::make_shared<discovery::Recipe>();
  recipe->interval = 1s;
  recipe->reports_usage = true;
  recipe->sample_address = dask::sample_address;
  recipe->timeout = section["timeout"].duration(100ms).value_or(recipe->timeout);

  auto discover = section["discover"].section();
  // These would have made it a pool of another kind. Naming them lets a misspelling get its hint.
  for (const char* key : {"users", "groups"}) std::ignore = discover[key];
  recipe->access = kube::Access::read(discover);
  recipe->namespaces = discover["namespaces"].texts();
  recipe->namespace_selector = discover["namespace_selector"].parse(kube::Selector::parse);
  recipe->selectors = {
      kube::Selector::parse("dask.org/component=scheduler"),
      kube::Selector::parse("gateway.dask.org/cluster,app.kubernetes.io/component=dask-scheduler")};
  if (const auto selector = discover["selector"].parse(kube::Selector::parse))
    recipe->selectors = {*selector};
  recipe->identity = "discover " + recipe->access.key();
  if (discover["selector"].is(""))
    discover["selector"].error("an empty selector would take every Service for a scheduler");
  if (contains(recipe->namespaces, "")) discover["namespaces"].error("a name is empty");
  if (recipe->namespaces.empty() && !discover["namespace_selector"]) {
    discover.field().error("say where to look, with `namespaces` or `namespace_selector`");
  }
  const auto is_other = [](const auto& scaler) {
    return scaler && !std::dynamic_pointer_cast<const kube::KubernetesRecipe>(scaler);
  };
  if (std::ranges::any_of(pool.scalers, is_other))
    discover.field().error("discovered clusters allow only the kubernetes scaler");
  if (pool.cleanup && !pool.cleanup->command.empty())
    discover.field().error("ebb deletes a discovered cluster itself, so cleanup.command has no use");
  return recipe;
}
