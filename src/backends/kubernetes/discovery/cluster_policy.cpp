#include "cluster_policy.hpp"

#include <ranges>

#include "backends/kubernetes/discovery/worker_specs.hpp"
#include "backends/kubernetes/pods/scaler.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"
#include "ebb/policy/schedule.hpp"
#include "ebb/policy/sizing.hpp"

namespace ebb::discovery {
namespace {

struct ClusterProbeRecipe : runtime::ProbeRecipe {
  dask::Connection connection;

  [[nodiscard]] std::shared_ptr<runtime::Probe> make(
      const runtime::Context& context, std::shared_ptr<const policy::Pool> pool) const override {
    return dask::make_probe(connection, context, std::move(pool));
  }
};

// The operator copies a DaskCluster's onto its Service and its pod, and never takes one away there. Elsewhere
// the Service's outrank the scheduler pod's.
kube::Labels annotations_of(const ClusterObjects& objects) {
  std::vector<const Json*> bearers{objects.gateway_cluster, objects.service,
                                   objects.schedulers.empty() ? nullptr : objects.schedulers[0]};
  if (objects.dask_cluster != nullptr)
    bearers = {objects.dask_cluster, &kube::at(*objects.dask_cluster, {"spec", "scheduler"})};
  kube::Labels all;
  for (const Json* object : bearers) {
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

void tune(policy::Pool& pool, policy::AskedSize& size, const std::string& key, const std::string& value) {
  const policy::Allowance& allow = pool.allow;
  const auto plain = [](int number) { return std::to_string(number); };
  if (key == "ebb/min") {
    pool.min = within(parse_workers(value), allow.min, plain);
  } else if (key == "ebb/max") {
    pool.max = within(parse_workers(value), allow.max, plain);
  } else if (key == "ebb/cores") {
    size.millicores = within(parse_cores(value), allow.millicores, format_cores);
  } else if (key == "ebb/memory") {
    const auto memory = within(parse_size(value), allow.memory, format_size);
    if (memory < mebibyte) throw Failure("it must be at least 1MiB");
    size.memory = memory;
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

// What a spec asks for, within what the entry allows.
policy::AskedSize allowed_size(const policy::Pool& entry, const WorkerSpec& spec,
                               const kube::PodTemplate& pod, ClusterPolicy& result) {
  const policy::AskedSize asked = pod.size();
  const policy::AskedSize size = policy::within(asked, policy::largest_size(entry));
  const auto tell = [&](const std::string& what) {
    result.complaints.push_back(
        {"SizeChanged",
         fmt::format("ebb's workers{} {}", spec.group.empty() ? "" : " of group " + spec.group, what)});
  };
  if (size.millicores != asked.millicores)
    tell(fmt::format("get {} cores, the most that the admin's policy allows",
                     format_cores(size.millicores.value_or(0))));
  if (size.memory != asked.memory)
    tell(
        fmt::format("get {}, the most that the admin's policy allows", format_size(size.memory.value_or(0))));
  if (size.gpus != asked.gpus)
    throw Failure("the admin's policy allows {}", counted(size.gpus.value_or(0), "GPU"));
  const Resources flags = pod.dask_size();
  if (flags.millicores > 0 &&
      flags.millicores != std::max(one_core, asked.millicores.value_or(0) / one_core * one_core))
    tell("get one thread for each core, whatever --nthreads says");
  if (flags.memory > 0 && flags.memory != asked.memory) tell("get the pod's memory as their --memory-limit");
  return size;
}

// The default workers may be of any of the entry's shapes, unless their spec gives a size.
std::vector<policy::Shape> shapes_for(const policy::Pool& entry, const WorkerSpec& spec,
                                      const policy::AskedSize& annotated, ClusterPolicy& result) {
  std::vector<policy::Shape> shapes = entry.shapes;
  policy::AskedSize size = spec.group.empty() ? annotated : policy::AskedSize();
  if (!spec.pod.is_null()) {
    const kube::PodTemplate pod(spec.pod, "");
    const policy::AskedSize own = allowed_size(entry, spec, pod, result);
    size = policy::overlaid(own, size);
    if (own || !spec.group.empty()) shapes = {policy::nearest_shape(entry, size)};
    for (auto& shape : shapes) {
      for (const auto& [name, amount] : pod.dask_size().named) shape.size.named[name] = amount;
    }
  }
  for (auto& shape : shapes) {
    if (size || !spec.group.empty()) shape = policy::resized(shape, size);
    // A worker's name keeps only the start of its shape's.
    if (!spec.group.empty())
      shape.name = fmt::format("{}-{}", Naming::slug(spec.group).substr(0, 12), digest(spec.group, 3));
  }
  return shapes;
}

std::shared_ptr<kube::KubernetesRecipe> scaler_for(const policy::Pool& entry, std::size_t index,
                                                   const std::string& space, const ClusterObjects& objects) {
  const Recipe& recipe = recipe_of(entry);
  auto scaler = std::make_shared<kube::KubernetesRecipe>(
      dynamic_cast<const kube::KubernetesRecipe&>(*entry.scalers[index]));
  scaler->access = recipe.access;
  scaler->space = space;
  // In a namespace of the policy's, the scalers share a watch of ebb's own pods, and no other pod wakes them.
  if (recipe.scope_of(space) != space) scaler->watch_scope = recipe.scope_of(space);
  if (objects.service != nullptr) scaler->owner_reference = reference_to(*objects.service, "v1", "Service");
  return scaler;
}

void equip(policy::Pool& pool, const policy::Pool& entry, const policy::AskedSize& annotated,
           const ClusterObjects& objects, const Link& link, ClusterPolicy& result) {
  constexpr std::size_t most_groups = 32;
  const auto scaler = scaler_for(entry, 0, pool.submitter.space, objects);
  pool.scalers = {scaler};
  pool.shapes.clear();
  for (const auto& spec : worker_specs(objects, link.scheduler_address()) | std::views::take(most_groups)) {
    try {
      for (auto& shape : shapes_for(entry, spec, annotated, result)) {
        auto pod =
            spec.pod.is_null()
                ? dynamic_cast<const kube::KubernetesRecipe&>(*entry.scalers[shape.scaler]).pod_template
                : kube::PodTemplate(spec.pod, "");
        if (!pod) throw Failure("it has none, and the admin's policy has no template");
        shape.version = pod->version(shape);
        scaler->templates.insert_or_assign(shape.name, std::move(*pod));
        pool.shapes.push_back(std::move(shape));
      }
    } catch (const Failure& failure) {
      const std::string which = spec.group.empty() ? "" : " of group " + spec.group;
      result.complaints.push_back(
          {"NoWorkerSpec", fmt::format("ebb starts no workers{}, as its worker spec cannot be used: {}",
                                       which, failure.what())});
    }
  }
  result.may_start_workers = !pool.shapes.empty();
  if (pool.shapes.empty()) pool.shapes = {entry.shapes.front()};
  for (auto& shape : pool.shapes) shape.scaler = 0;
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
  Json groups;
  for (const Json* group : objects.groups) groups.push_back({of(group, "uid"), of(group, "generation")});
  return io::dump_json({annotations_of(objects), link.scheduler_address(), of(objects.service, "uid"),
                        of(objects.autoscaler, "name"), of(objects.dask_cluster, "uid"),
                        of(objects.dask_cluster, "generation"), of(objects.dask_cluster, "ownerReferences"),
                        of(objects.gateway_cluster, "generation"), groups});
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
  pool->submitter.space = space;
  policy::AskedSize annotated;
  for (const auto& [key, value] : annotations_of(objects)) {
    try {
      tune(*pool, annotated, key, value);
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
  if (objects.gateway_cluster != nullptr) {
    pool->submitter.user = excerpt(kube::text_at(*objects.gateway_cluster, {"spec", "username"}));
    pool->max = std::min(pool->max, room_in_gateway(*objects.gateway_cluster));
  }

  // A DaskJob ends its own cluster.
  if (objects.dask_cluster != nullptr &&
      kube::text_at(kube::owner_of(*objects.dask_cluster), {"kind"}) == "DaskJob")
    pool->cleanup.reset();
  if (!entry.shapes.empty()) equip(*pool, entry, annotated, objects, *link, result);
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
