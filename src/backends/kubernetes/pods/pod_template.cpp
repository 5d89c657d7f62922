#include "pod_template.hpp"

#include <algorithm>

#include "backends/dask/arguments.hpp"
#include "ebb/model/units.hpp"
#include "ebb/runtime/scaler.hpp"

namespace ebb::kube {
namespace {

using io::Json;

Names texts_at(const Json& container, const char* key) {
  Names texts;
  // An unquoted 4 in a list of arguments is meant as text.
  for (const auto& item : list_at(container, {key}))
    texts.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  return texts;
}

Names command_line_of(const Json& container) {
  Names line = texts_at(container, "command");
  std::ranges::move(texts_at(container, "args"), std::back_inserter(line));
  return line;
}

std::size_t choose_container(const Json& containers, const std::string& wanted) {
  Names names;
  for (const auto& container : containers) names.push_back(text_at(container, {"name"}));
  if (names.empty()) throw Failure("it has no container to size");
  const auto position = [&](const std::string& name) {
    return static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  };
  if (!wanted.empty() && !contains(names, wanted)) {
    throw Failure("it has no container '{}' to size{}", excerpt(wanted), policy::suggestion(wanted, names));
  }
  if (!wanted.empty() || names.size() == 1) return wanted.empty() ? 0 : position(wanted);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (dask::runs_dask_worker(command_line_of(containers[i]))) return i;
  }
  for (const char* usual : {"worker", "dask-worker"}) {
    if (contains(names, usual)) return position(usual);
  }
  throw Failure("it has no container to size: none of {} runs a Dask worker; name one as scaler.container",
                excerpt(join(names, ", ")));
}

void require_type(const Json& object, Path path, Json::value_t type) {
  const Json& value = at(object, path);
  if (value.is_null() || value.type() == type) return;
  throw Failure("'{}' must be a {}", *std::prev(path.end()), type == Json::value_t::array ? "list" : "map");
}

void expand_all(Json& value, const policy::Variables& values) {
  if (value.is_string()) value = policy::expand(value.get<std::string>(), values);
  if (!value.is_structured()) return;
  for (auto& child : value) expand_all(child, values);
}

void fit_command_line(Json& container, const std::string& name, const policy::Shape& shape) {
  const Names before = command_line_of(container);
  const Names after = dask::fit_dask_worker(before, name, shape);
  const auto in_command =
      list_at(container, {"args"}).empty() ? after.size() : list_at(container, {"command"}).size();
  const auto split = after.begin() + static_cast<std::ptrdiff_t>(in_command);
  if (split != after.begin()) container["command"] = Names(after.begin(), split);
  if (split != after.end()) container["args"] = Names(split, after.end());
}

// A quantity may be a number or a text. Kubernetes spells a thousand `k`, and a thousandth `m`.
policy::AskedSize size_in(const Json& bound) {
  policy::AskedSize size;
  for (const auto& [name, value] : bound.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    const auto plain = to_number(text);
    if (name == "cpu" && plain != 0) size.millicores = parse_cores(text);
    if (name == "memory" && plain != 0)
      size.memory = plain ? static_cast<std::int64_t>(std::clamp(*plain, 1.0, 1e18)) : parse_size(text);
    if (name.ends_with("/gpu")) size.gpus = static_cast<int>(std::clamp(plain.value_or(0), 0.0, 1e6));
  }
  return size;
}

policy::AskedSize limits_of(const Json& container) {
  const policy::AskedSize limits = size_in(at(container, {"resources", "limits"}));
  const policy::AskedSize requests = size_in(at(container, {"resources", "requests"}));
  return policy::overlaid(requests, limits);
}

void set_resources(Json& container, const policy::Shape& shape) {
  // A size that is the cluster's own stays as it was written, with requests that may be lower.
  const policy::AskedSize own = shape.priced_as.empty() ? policy::AskedSize() : limits_of(container);
  std::string gpu = "nvidia.com/gpu";
  for (const char* bound : {"requests", "limits"}) {
    for (const auto& [name, amount] : map_at(container, {"resources", bound})) {
      if (name.ends_with("/gpu")) gpu = name;
    }
  }
  for (const char* bound : {"requests", "limits"}) {
    Json& resources = container["resources"][bound];
    if (own.millicores != shape.size.millicores) resources["cpu"] = format_cores(shape.size.millicores);
    if (shape.size.memory > 0 && own.memory != shape.size.memory)
      resources["memory"] = std::to_string(shape.size.memory);
    if (shape.gpus > 0 || own.gpus > 0) resources[gpu] = std::to_string(shape.gpus);
  }
}

void add_variables(Json& container, const policy::Variables& values) {
  policy::Variables variables = runtime::environment(
      values, {{"DASK_WORKER_NAME", "{name}"}, {"DASK_SCHEDULER_ADDRESS", "{scheduler}"}});
  variables.erase("EBB_HOSTLIST");
  if (values.at("scheduler").empty())
    std::erase_if(variables, [](const auto& entry) { return entry.first.starts_with("DASK_"); });
  for (const auto& entry : list_at(container, {"env"})) variables.erase(text_at(entry, {"name"}));
  // First, so that the template's own variables can refer to them.
  Json env = Json::array();
  for (const auto& [name, value] : variables) env.push_back({{"name", name}, {"value", value}});
  for (const auto& entry : list_at(container, {"env"})) env.push_back(entry);
  container["env"] = std::move(env);
}

// A Deployment, the operator's resources and Dask's own configuration each hold a pod.
const policy::Node* pod_in(const policy::Node& root) {
  const std::vector<Names> places{{"spec", "template"},
                                  {"spec", "worker"},
                                  {"spec", "cluster", "spec", "worker"},
                                  {"kubernetes", "worker-template"}};
  for (const auto& place : places) {
    const policy::Node* node = &root;
    for (const auto& key : place) node = node != nullptr ? node->find(key) : nullptr;
    if (node != nullptr) return node;
  }
  return nullptr;
}

// A shell in the container may expand one in a command or a variable. Nothing would elsewhere.
void check_variables(const policy::Node& node, policy::Source& source) {
  if (contains(Names{"command", "args", "env", "annotations"}, node.key)) return;
  if (const auto at = node.text.find("${"); at != std::string::npos)
    source.error(node.line, fmt::format("nothing expands {} here; write its value",
                                        excerpt(node.text.substr(at, node.text.find('}', at) - at + 1), 60)));
  for (const auto& child : node.children) check_variables(child, source);
}

void check_placeholders(const policy::Node& node, policy::Source& source) {
  if (auto problem = policy::misspelt_placeholder(node.text, policy::worker_placeholders());
      problem && !contains(node.text, "\n")) {
    source.error(node.line, std::move(*problem));
  }
  const bool bare_braces = node.children.size() == 1 && node.children[0].type == policy::Node::Type::null &&
                           contains(policy::worker_placeholders(), node.children[0].key) &&
                           node.children[0].line == node.line;
  if (bare_braces) source.error(node.line, fmt::format("put quotes around {{{}}}", node.children[0].key));
  for (const auto& child : node.children) check_placeholders(child, source);
}

}  // namespace

PodTemplate::PodTemplate(Json document, const std::string& container) {
  using Type = Json::value_t;
  const std::string kind = text_at(document, {"kind"});
  if (!kind.empty() && kind != "Pod") throw Failure("it is a {}, not a Pod or a pod spec", excerpt(kind));
  if (!document.is_object()) throw Failure("it is not a Pod or a pod spec");
  pod_ = document.contains("spec") ? std::move(document) : Json{{"spec", std::move(document)}};
  for (const char* map : {"metadata", "spec"}) require_type(pod_, {map}, Type::object);
  for (const char* map : {"labels", "annotations"}) require_type(pod_, {"metadata", map}, Type::object);
  require_type(pod_, {"spec", "containers"}, Type::array);
  container_ = choose_container(list_at(pod_, {"spec", "containers"}), container);

  const Json& worker = pod_["spec"]["containers"][container_];
  if (container_name().empty()) throw Failure("its container has no name");
  for (const char* list : {"command", "args", "env"}) require_type(worker, {list}, Type::array);
  require_type(worker, {"resources"}, Type::object);
  for (const char* map : {"requests", "limits"}) require_type(worker, {"resources", map}, Type::object);

  // What `kubectl get pod -o yaml` adds would name, or tie it to, another pod.
  for (const char* key : {"status", "replicas"}) pod_.erase(key);
  if (!pod_["metadata"].is_object()) pod_["metadata"] = Json::object();
  for (const char* key :
       {"generateName", "namespace", "uid", "resourceVersion", "creationTimestamp", "managedFields"}) {
    pod_["metadata"].erase(key);
  }
}

std::string PodTemplate::container_name() const {
  return text_at(pod_["spec"]["containers"][container_], {"name"});
}

policy::AskedSize PodTemplate::size() const {
  const Resources flags = dask_size();
  const auto unless_zero = [](std::int64_t amount) {
    return amount > 0 ? std::optional(amount) : std::nullopt;
  };
  return policy::overlaid({unless_zero(flags.millicores), unless_zero(flags.memory)},
                          limits_of(pod_["spec"]["containers"][container_]));
}

Resources PodTemplate::dask_size() const {
  constexpr std::string_view prefix = "DASK_DISTRIBUTED__WORKER__RESOURCES__";
  const Json& container = pod_["spec"]["containers"][container_];
  Resources size = dask::size_in_flags(command_line_of(container));
  for (const auto& entry : list_at(container, {"env"})) {
    const std::string name = text_at(entry, {"name"});
    const auto amount = to_number(text_at(entry, {"value"}));
    if (name.starts_with(prefix) && amount > 0) size.named.try_emplace(name.substr(prefix.size()), *amount);
  }
  return size;
}

std::string PodTemplate::version(const policy::Shape& shape) const {
  return runtime::ScalerRecipe::version_of(fmt::format("{} {}", io::dump_json(pod_), container_), {}, shape);
}

Json PodTemplate::pod(const policy::Variables& values, const policy::Shape& shape) const {
  Json pod = pod_;
  expand_all(pod, values);
  pod["apiVersion"] = "v1";
  pod["kind"] = "Pod";
  pod["metadata"]["name"] = values.at("name");
  // A worker that was retired must not come back and take a task.
  pod["spec"]["restartPolicy"] = "Never";
  Json& container = pod["spec"]["containers"][container_];
  fit_command_line(container, values.at("name"), shape);
  set_resources(container, shape);
  add_variables(container, values);
  return pod;
}

std::optional<PodTemplate> read_pod_template(const policy::Field& field, const std::string& container) {
  const auto file = field.path();
  if (!file) return std::nullopt;
  policy::Source source{*file};
  std::optional<PodTemplate> result;
  int line = 0;
  try {
    const policy::Node document = policy::parse_document(policy::read_file(*file), *file, source.problems);
    const policy::Node* inner = pod_in(document);
    const policy::Node& root = inner != nullptr ? *inner : document;
    check_variables(root, source);
    check_placeholders(root, source);
    const policy::Node* spec = root.find("spec") != nullptr ? root.find("spec") : &root;
    line = std::max(1, (spec->find("containers") != nullptr ? spec->find("containers") : spec)->line);
    if (source.problems.empty()) result.emplace(to_json(root), container);
  } catch (const Failure& failure) {
    if (line == 0)
      field.error(failure.what());
    else
      source.error(line, fmt::format("the template cannot be used: {}", failure.what()));
  }
  std::ranges::move(source.problems, std::back_inserter(field.source().problems));
  return result;
}

}  // namespace ebb::kube
