// What this back end adds to ebb, and its part of `ebb init`.
#include "backends/init.hpp"

#include "backends/kubernetes/client/client.hpp"
#include "kubernetes.hpp"
#include "pods/scaler.hpp"

namespace ebb::kube {
namespace {

using backends::advise;
using backends::InitOptions;
using backends::yaml_text;

// In full, because the service has neither the admin's home nor $KUBECONFIG.
Access access_for(const InitOptions& options) {
  Access access;
  if (!options.kubeconfig.empty()) access.kubeconfig = absolute(options.kubeconfig);
  if (access.kubeconfig || access.in_cluster()) return access;
  io::Environment environment = io::inherited_environment();
  const std::string named = environment["KUBECONFIG"];
  // A policy can name only one file.
  if (contains(named, ":")) return access;
  access.kubeconfig =
      std::filesystem::absolute(named.empty() ? environment["HOME"] + "/.kube/config" : named);
  return access;
}

std::string discovery_pool(const Access& access, const std::string& space) {
  return fmt::format(
      R"(  clusters:   # every Dask cluster that appears in these namespaces
    probe:
      type: dask
      discover:
        namespaces: [{}]
{}    scaler: {{type: kubernetes}}   # workers come from each DaskCluster's own spec
    max: 20
    max_per_cluster: 10
    allow: {{cores: 8, memory: 64GiB}}   # the most that a spec may ask for
    scale_down: {{grace: 5m}}   # how long a worker may idle
    shapes:
      default: {{cores: 1, memory: 4GiB}}
    # cleanup: {{idle: 30m}}   # deletes clusters that are left unused
)",
      yaml_text(space),
      access.kubeconfig ? fmt::format("        kubeconfig: {}\n", yaml_text(*access.kubeconfig)) : "");
}

io::Task<std::string> draft_pool(InitOptions options) {
  const Access access = access_for(options);
  const std::string space = options.space.empty() ? load_config(access).default_namespace : options.space;
  const auto client = Client::shared(access);
  co_await client->get("/api/v1/namespaces/" + io::url_encode(space) + "/services?limit=1");
  if (access.kubeconfig)
    advise("for the service, name a copy of the kubeconfig that is root's and that ebb can read");
  else if (!access.in_cluster())
    advise(
        "for the service, save `kubectl config view --flatten` as a file of root's that ebb can read, and "
        "name that as `kubeconfig`");
  co_return discovery_pool(access, space);
}

}  // namespace

void add_to(backends::Registry& registry) {
  registry.schema.scalers["kubernetes"] = read_scaler;
  registry.schema.probes["dask"] = [plain = registry.schema.probes.at("dask")](policy::Section& section,
                                                                               const policy::Pool& pool) {
    return section["discover"] ? read_discovery(section, pool) : plain(section, pool);
  };
  registry.drafters.push_back(
      {"Kubernetes",
       [](const InitOptions& options) { return !options.kubeconfig.empty() || !options.space.empty(); },
       draft_pool});
}

}  // namespace ebb::kube
