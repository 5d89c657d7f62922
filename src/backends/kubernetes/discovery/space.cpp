#include "space.hpp"

#include <algorithm>

namespace ebb::discovery {
namespace {

// The scheduler's container is one that declares a port of Dask's. If none does, it may be any.
template <class Test>
bool scheduler_status_is(const Json& pod, const Test& test) {
  Names declaring;
  for (const auto& port : kube::list_at(pod, {"spec", "ports"})) {
    const Json& number = kube::at(port, {"containerPort"});
    if (number == 8786 || number == 8787) declaring.push_back(kube::text_at(port, {"container"}));
  }
  return std::ranges::any_of(kube::list_at(pod, {"status", "containerStatuses"}), [&](const Json& status) {
    return (declaring.empty() || contains(declaring, kube::text_at(status, {"name"}))) && test(status);
  });
}

}  // namespace

Scope::Scope(const std::shared_ptr<kube::Client>& client, const std::string& name,
             const std::function<void()>& changed)
    : pods(kube::Watch::shared(client, kube::pods, name)), client_(client), name_(name), changed_(changed) {
  services = follow(kube::services);
  clusters = follow(dask_clusters);
  autoscalers = follow(dask_autoscalers);
}

std::shared_ptr<kube::Watch> Scope::follow(const kube::Resource& resource) {
  auto watch = kube::Watch::shared(client_, resource, name_);
  listeners_.push_back(watch->listen([changed = changed_](const Json&) { changed(); }));
  return watch;
}

void Scope::require_current() const {
  for (const auto& watch : {services, pods, clusters, autoscalers}) watch->require_current();
}

Task<> Scope::settled() {
  const std::array watches{services, pods, clusters, autoscalers};
  for (const auto& watch : watches) co_await watch->settled();
  const auto is_of_gateway = [](const Json& service) { return !kube::label(service, gateway_label).empty(); };
  if (!groups && !clusters->in("").empty()) groups = follow(worker_groups);
  if (!gateways && std::ranges::any_of(services->in(""), is_of_gateway)) gateways = follow(gateway_clusters);
  if (groups) co_await groups->settled();
  if (gateways) co_await gateways->settled();
}

bool is_ready(const Json& pod) {
  return kube::text_at(kube::condition(pod, "Ready"), {"status"}) == "True" && !kube::is_terminating(pod);
}

bool scheduler_runs(const Json& pod) {
  return scheduler_status_is(
      pod, [](const Json& status) { return kube::at(status, {"state", "running"}).is_object(); });
}

bool scheduler_is_ready(const Json& pod) {
  return scheduler_status_is(pod, [](const Json& status) { return kube::at(status, {"ready"}) == true; });
}

Space::Space(const Scope& scope, std::string name) : scope_(scope), name_(std::move(name)) {
  for (const Json& pod : scope.pods->in(name_)) {
    for (const auto& [key, value] : kube::labels_of(pod))
      by_label_[fmt::format("{}={}", key, value)].push_back(&pod);
    if (kube::text_at(pod, {"status", "phase"}) == "Running" &&
        kube::at(pod, {"spec", "hostNetwork"}) != true) {
      by_address_[kube::text_at(pod, {"status", "podIP"})] = &pod;
    }
  }
  for (const Json& autoscaler : scope.autoscalers->in(name_))
    autoscalers_[kube::text_at(autoscaler, {"spec", "cluster"})] = &autoscaler;
  if (!scope.groups) return;
  for (const Json& group : scope.groups->in(name_))
    groups_[kube::text_at(group, {"spec", "cluster"})].push_back(&group);
}

std::vector<const Json*> Space::pods_labelled(const std::string& key, const std::string& value) const {
  const auto found = by_label_.find(key + "=" + value);
  return found == by_label_.end() ? std::vector<const Json*>() : found->second;
}

const Json* Space::pod_at(const std::string& address) const {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? nullptr : found->second;
}

ClusterObjects Space::objects_of(const Json& service) const {
  ClusterObjects objects{&service, {}};
  const kube::Labels selector = kube::map_at(service, {"spec", "selector"});
  const std::vector<const Json*>* fewest = nullptr;
  static const std::vector<const Json*> none;
  for (const auto& [key, value] : selector) {
    const auto found = by_label_.find(fmt::format("{}={}", key, value));
    const auto* pods = found == by_label_.end() ? &none : &found->second;
    if (fewest == nullptr || pods->size() < fewest->size()) fewest = pods;
  }
  std::ranges::copy_if(
      fewest == nullptr ? none : *fewest, std::back_inserter(objects.schedulers),
      [&](const Json* pod) { return std::ranges::includes(kube::labels_of(*pod), selector); });
  std::ranges::stable_sort(objects.schedulers, {}, [](const Json* pod) { return !is_ready(*pod); });

  if (scope_.gateways)
    objects.gateway_cluster = scope_.gateways->find(name_, kube::label(service, gateway_label));
  objects.is_ownerless = !kube::label(service, gateway_label).empty() && scope_.gateways &&
                         scope_.gateways->current() && objects.gateway_cluster == nullptr;
  const Json& owner = kube::owner_of(service);
  const std::string name = kube::text_at(owner, {"kind"}) == "DaskCluster"
                               ? kube::text_at(owner, {"name"})
                               : kube::label(service, "dask.org/cluster-name");
  if (name.empty()) return objects;
  objects.dask_cluster = scope_.clusters->find(name_, name);
  if (kube::text_at(owner, {"apiVersion"}) == dask_clusters.group_version)
    objects.is_ownerless = objects.dask_cluster == nullptr;
  if (const auto found = autoscalers_.find(name); found != autoscalers_.end())
    objects.autoscaler = found->second;
  if (const auto found = groups_.find(name); found != groups_.end()) objects.groups = found->second;
  return objects;
}

}  // namespace ebb::discovery
