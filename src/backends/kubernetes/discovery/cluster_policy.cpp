#include "cluster_policy.hpp"

#include "backends/kubernetes/pods/scaler.hpp"
#include "ebb/model/units.hpp"
#include "ebb/policy/schedule.hpp"

namespace ebb::discovery {
namespace {

struct ClusterProbeRecipe : runtime::ProbeRecipe {
  dask::Connection connection;

  [[nodiscard]] std::shared_ptr<runtime::Probe> make(
      const runtime::Context& context, std::shared_ptr<const policy::Pool> pool) const override {
    return dask::make_probe(connection, context, std::move(pool));
  }
};

// The DaskCluster's outrank the Service's, and those the scheduler pod's.
kube::Labels annotations_of(const ClusterObjects& objects) {
  kube::Labels all;
  for (const Json* object : {objects.dask_cluster, objects.service,
                             objects.schedulers.empty() ? nullptr : objects.schedulers[0]}) {
    if (object != nullptr) all.merge(kube::map_at(*object, {"metadata", "annotations"}));
  }
  std::erase_if(
      all, [](const auto& entry) { return !entry.first.starts_with("ebb/") || entry.first == "ebb/added"; });
  return all;
}

int parse_workers(std::string_view text) {
  const auto count = to_integer(trim(text));
  if (!count || *count < 0 || *count > unbounded) throw Failure("it is not a number of workers");
  return static_cast<int>(*count);
}

template <class Value, class Format>
Value within(Value asked, const std::optional<Value>& allowed, const Format& format) {
  if (!allowed) throw Failure("the admin's policy does not allow this setting");
  if (asked > *allowed) throw Failure("the admin's policy allows at most {}", format(*allowed));
  return asked;
}

void tune(policy::Pool& pool, const std::string& key, const std::string& value) {
  const policy::Allowance& allow = pool.allow;
  const auto plain = [](int number) { return std::to_string(number); };
  if (key == "ebb/min") {
    pool.min = within(parse_workers(value), allow.min, plain);
  } else if (key == "ebb/max") {
    pool.max = within(parse_workers(value), allow.max, plain);
  } else if (key == "ebb/cores") {
    const auto cores = within(parse_cores(value), allow.millicores, format_cores);
    for (auto& shape : pool.shapes) shape.size.millicores = cores;
  } else if (key == "ebb/memory") {
    const auto memory = within(parse_size(value), allow.memory, format_size);
    if (memory < mebibyte) throw Failure("it must be at least 1MiB");
    for (auto& shape : pool.shapes) shape.size.memory = memory;
  } else if (key == "ebb/cleanup-idle") {
    const auto idle =
        within(parse_duration(value), pool.cleanup ? allow.cleanup_idle : std::nullopt, format_duration);
    if (idle < 1s) throw Failure("it must be at least 1s");
    pool.cleanup->set_idle(idle);
  } else {
    throw Failure("there is no such setting{}", policy::suggestion(key, {"ebb/min", "ebb/max", "ebb/cores",
                                                                         "ebb/memory", "ebb/cleanup-idle"}));
  }
}

// As the operator would make its workers.
kube::PodTemplate own_template(const Json& dask_cluster, const std::string& container) {
  const Json& worker = kube::at(dask_cluster, {"spec", "worker"});
  Json pod{{"spec", kube::at(worker, {"spec"})}};
  for (const char* map : {"labels", "annotations"}) {
    kube::Labels inherited = kube::map_at(dask_cluster, {"metadata", map});
    std::erase_if(inherited, [](const auto& entry) {
      return entry.first.starts_with("ebb/") || entry.first.starts_with("kopf.zalando.org/") ||
             entry.first.starts_with("kubectl.kubernetes.io/");
    });
    kube::Labels own = kube::map_at(worker, {"metadata", map});
    own.merge(inherited);
    pod["metadata"][map] = own;
  }
  // Not dask.org/workergroup-name, by which the operator counts the workers that are its own.
  pod["metadata"]["labels"].update(
      {{"dask.org/cluster-name", kube::name_of(dask_cluster)}, {"dask.org/component", "worker"}});
  pod["metadata"]["labels"].emplace("sidecar.istio.io/inject", "false");
  return {std::move(pod), container};
}

void equip(policy::Pool& pool, const Recipe& recipe, const std::string& space, const ClusterObjects& objects,
           ClusterPolicy& result) {
  const bool has_spec = objects.dask_cluster != nullptr &&
                        !kube::at(*objects.dask_cluster, {"spec", "worker", "spec"}).is_null();
  for (auto& settings : pool.scalers) {
    auto scaler =
        std::make_shared<kube::KubernetesRecipe>(dynamic_cast<const kube::KubernetesRecipe&>(*settings));
    scaler->access = recipe.access;
    scaler->space = space;
    // In a namespace of the policy's, the scalers share a watch of ebb's own pods, and no other pod wakes
    // them.
    if (recipe.scope_of(space) != space) scaler->watch_scope = recipe.scope_of(space);
    if (objects.service != nullptr) scaler->owner_reference = reference_to(*objects.service, "v1", "Service");
    try {
      if (has_spec) scaler->pod_template = own_template(*objects.dask_cluster, "");
      if (!scaler->pod_template) throw Failure("it has none, and the admin's policy has no template");
    } catch (const Failure& failure) {
      result.complaints.push_back(
          {"NoWorkerSpec",
           fmt::format("ebb starts no workers, as its worker spec cannot be used: {}", failure.what())});
      result.may_start_workers = false;
    }
    settings = std::move(scaler);
  }
  for (auto& shape : pool.shapes) shape.version = pool.scalers[shape.scaler]->version(shape);
}

}  // namespace

Json reference_to(const Json& object, const char* api_version, const char* kind) {
  return {{"apiVersion", api_version},
          {"kind", kind},
          {"name", kube::name_of(object)},
          {"uid", kube::uid_of(object)}};
}

std::string policy_inputs(const ClusterObjects& objects, const Link& link) {
  const auto of = [](const Json* object, const char* key) {
    return object == nullptr ? Json() : kube::at(*object, {"metadata", key});
  };
  return io::dump_json({annotations_of(objects), link.scheduler_address(), of(objects.service, "uid"),
                        of(objects.autoscaler, "name"), of(objects.dask_cluster, "uid"),
                        of(objects.dask_cluster, "generation"), of(objects.dask_cluster, "ownerReferences")});
}

ClusterPolicy cluster_policy(const policy::Pool& entry, const std::string& name, const std::string& space,
                             const ClusterObjects& objects, const std::shared_ptr<Link>& link,
                             std::shared_ptr<runtime::Remover> remover) {
  const Recipe& recipe = recipe_of(entry);
  ClusterPolicy result;
  auto pool = std::make_shared<policy::Pool>(entry);
  pool->name = name;
  pool->discovers = pool->removed = false;
  pool->definition += policy_inputs(objects, *link);
  pool->max = entry.max_per_cluster.value_or(policy::highest_max(entry));
  for (const auto& [key, value] : annotations_of(objects)) {
    try {
      tune(*pool, key, value);
    } catch (const Failure& failure) {
      result.complaints.push_back({"AnnotationRefused", fmt::format("{}={} is ignored: {}", excerpt(key),
                                                                    excerpt(value, 40), failure.what())});
    }
  }
  // A window's max, like the entry's, is for all clusters together.
  for (auto& window : pool->schedule) {
    if (window.max) window.max = std::min(*window.max, pool->max);
  }
  pool->max = std::min(pool->max, entry.max);
  // A DaskJob ends its own cluster.
  if (objects.dask_cluster != nullptr &&
      kube::text_at(kube::owner_of(*objects.dask_cluster), {"kind"}) == "DaskJob")
    pool->cleanup.reset();
  equip(*pool, recipe, space, objects, result);
  if (objects.autoscaler != nullptr && !pool->scalers.empty()) {
    result.complaints.push_back(
        {"HasAutoscaler", fmt::format("ebb starts no workers, as the DaskAutoscaler {} scales this cluster",
                                      kube::name_of(*objects.autoscaler))});
    result.may_start_workers = false;
  }

  auto probe = std::make_shared<ClusterProbeRecipe>();
  static_cast<policy::ProbeSettings&>(*probe) = recipe;
  probe->remover = std::move(remover);
  probe->identity = "discovered " + name;
  probe->connection = {[link](io::Request request) { return Link::send(link, std::move(request)); }, "",
                       link->scheduler_address(), recipe.timeout};
  probe->connection.port_routes = [link](const std::string& /*reported*/) {
    const auto dial = [link](Duration timeout) { return Link::dial(link, timeout); };
    return std::vector<dask::PortRoute>{{link->scheduler_address(), dial}};
  };
  probe->connection.advice_on_port = link->advice_on_port();
  pool->probe = std::move(probe);
  result.pool = std::move(pool);
  return result;
}

}  // namespace ebb::discovery
