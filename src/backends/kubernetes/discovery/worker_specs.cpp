#include "backends/kubernetes/discovery/worker_specs.hpp"

namespace ebb::discovery {
namespace {

// Gateway's scheduler retires workers, busy or not, for as long as it counts more than its user has asked
// for. Before it joins, each of ebb's has itself left out of that count.
constexpr const char* leave_gateways_count = R"(
from distributed.protocol.pickle import dumps

async def dask_setup(worker):
    name = worker.name

    def leave_uncounted(dask_scheduler):
        for plugin in dask_scheduler.plugins.values():
            if type(plugin).__name__ == "GatewayPlugin":
                names = vars(plugin).setdefault("ebb_workers", set())
                names.add(name)

                def add_worker(scheduler, worker, plugin=plugin, names=names):
                    type(plugin).add_worker(plugin, scheduler, worker)
                    plugin.service.active_workers -= names

                plugin.add_worker = add_worker

    reply = await worker.scheduler.run_function(function=dumps(leave_uncounted), args=dumps(()), kwargs=dumps(dict()))
    assert reply["status"] == "OK", reply
)";

// `holder` is a DaskCluster or a DaskWorkerGroup.
Json operators_pod(const Json& holder, const std::string& cluster) {
  const Json& worker = kube::at(holder, {"spec", "worker"});
  if (kube::at(worker, {"spec"}).is_null()) return nullptr;
  Json pod{{"spec", kube::at(worker, {"spec"})}};
  for (const char* map : {"labels", "annotations"}) {
    kube::Labels inherited = kube::map_at(holder, {"metadata", map});
    std::erase_if(inherited, [](const auto& entry) {
      return entry.first.starts_with("ebb/") || entry.first.starts_with("kopf.zalando.org/") ||
             entry.first.starts_with("kubectl.kubernetes.io/");
    });
    kube::Labels own = kube::map_at(worker, {"metadata", map});
    own.merge(inherited);
    pod["metadata"][map] = own;
  }
  Json& labels = pod["metadata"]["labels"];
  labels.update({{"dask.org/cluster-name", cluster}, {"dask.org/component", "worker"}});
  labels.emplace("sidecar.istio.io/inject", "false");
  labels.erase("dask.org/workergroup-name");
  return pod;
}

// As Gateway adds its `extra` settings: maps key by key, and lists end to end.
void add_settings(Json& settings, const Json& more) {
  if (settings.is_object() && more.is_object()) {
    for (const auto& [key, value] : more.items()) add_settings(settings[key], value);
  } else if (settings.is_array() && more.is_array()) {
    settings.insert(settings.end(), more.begin(), more.end());
  } else if (!more.is_null()) {
    settings = more;
  }
}

Json gateways_container(const Json& config, const std::string& scheduler_address) {
  const std::string folder = "/etc/dask-credentials/";
  const auto of = [&](const char* key) { return kube::at(config, {key}); };
  Json container{
      {"name", "dask-worker"}, {"image", of("image")}, {"args", kube::list_at(config, {"worker_cmd"})}};
  add_settings(container["args"], Names{scheduler_address, "--dashboard-address", ":8787", "--name", "{name}",
                                        "--nthreads", of("worker_threads").dump(), "--memory-limit",
                                        of("worker_memory_limit").dump(), "--preload", leave_gateways_count});
  kube::Labels variables = kube::map_at(config, {"environment"});
  variables["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"] = variables["DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT"] =
      folder + "dask.crt";
  variables["DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY"] = folder + "dask.pem";
  for (const auto& [name, value] : variables) container["env"].push_back({{"name", name}, {"value", value}});
  container["resources"] = {
      {"requests", {{"cpu", of("worker_cores").dump()}, {"memory", of("worker_memory").dump()}}},
      {"limits", {{"cpu", of("worker_cores_limit").dump()}, {"memory", of("worker_memory_limit").dump()}}}};
  container["volumeMounts"].push_back(
      {{"name", "dask-credentials"}, {"mountPath", folder}, {"readOnly", true}});
  if (const std::string policy = kube::text_at(config, {"image_pull_policy"}); !policy.empty())
    container["imagePullPolicy"] = policy;
  add_settings(container, of("worker_extra_container_config"));
  return container;
}

Json gateways_pod(const Json& cluster, const std::string& scheduler_address) {
  const Json& config = kube::at(cluster, {"spec", "config"});
  Json pod;
  pod["metadata"] = {{"labels", kube::map_at(config, {"worker_extra_pod_labels"})},
                     {"annotations", kube::map_at(config, {"worker_extra_pod_annotations"})}};
  pod["metadata"]["labels"].update(
      {{"app.kubernetes.io/name", "dask-gateway"}, {"app.kubernetes.io/component", "dask-worker"}});
  Json& spec = pod["spec"];
  spec["automountServiceAccountToken"] = false;
  spec["containers"].push_back(gateways_container(config, scheduler_address));
  spec["volumes"].push_back({{"name", "dask-credentials"},
                             {"secret", {{"secretName", "dask-credentials-" + kube::name_of(cluster)}}}});
  spec["imagePullSecrets"] = kube::list_at(config, {"image_pull_secrets"});
  add_settings(spec, kube::at(config, {"worker_extra_pod_config"}));
  return pod;
}

}  // namespace

std::vector<WorkerSpec> worker_specs(const ClusterObjects& objects, const std::string& scheduler_address) {
  if (objects.gateway_cluster != nullptr)
    return {{"", gateways_pod(*objects.gateway_cluster, scheduler_address)}};
  if (objects.dask_cluster == nullptr) return {{"", nullptr}};
  const std::string cluster = kube::name_of(*objects.dask_cluster);
  std::vector<WorkerSpec> specs{{"", operators_pod(*objects.dask_cluster, cluster)}};
  for (const Json* group : objects.groups) {
    std::string name = kube::name_of(*group);
    if (name.starts_with(cluster + "-")) name.erase(0, cluster.size() + 1);
    if (Json pod = operators_pod(*group, cluster); name != "default" && !pod.is_null())
      specs.push_back({name, std::move(pod)});
  }
  return specs;
}

int room_in_gateway(const Json& gateway_cluster) {
  const Json& most = kube::at(gateway_cluster, {"spec", "config", "cluster_max_workers"});
  const Json& own = kube::at(gateway_cluster, {"spec", "replicas"});
  if (!most.is_number()) return unbounded;
  return static_cast<int>(
      std::clamp<double>(most.get<double>() - (own.is_number() ? own.get<double>() : 0), 0, unbounded));
}

}  // namespace ebb::discovery
