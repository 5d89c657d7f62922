#include <algorithm>

#include "ebb/io/journal.hpp"
#include "ebb/kube/protection.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"
#include "ebb/scalers/kubernetes.hpp"
#include "pod_status.hpp"

namespace ebb::scalers {
namespace {

using io::Json;
using io::Task;
using pool::Batch;
using Outcome = StartResult::Outcome;

constexpr Duration longest_deletion = 10min;

// By name, whether each pod that is being created is still wanted. It outlasts a scaler, which a reload
// replaces.
std::map<std::string, bool>& creations() {
  static std::map<std::string, bool> wanted;
  return wanted;
}

StartResult refused(const std::string& name, const kube::Refusal& refusal) {
  if (refusal.status == 429) return {name, Outcome::throttled, "throttled by the API server"};
  if (contains(refusal.what(), "exceeded quota")) {
    return {name, Outcome::no_capacity, fmt::format("the namespace's quota is used up ({})", refusal.what())};
  }
  return {name, Outcome::failed, refusal.what()};
}

class KubernetesScaler : public pool::Scaler, public std::enable_shared_from_this<KubernetesScaler> {
 public:
  KubernetesScaler(KubernetesRecipe recipe, pool::Context context)
      : recipe_(std::move(recipe)),
        context_(std::move(context)),
        naming_(context_.owner, context_.pool),
        client_(kube::Client::shared(recipe_.access)),
        protection_fault_(context_.pool, "protection_failed") {}

  Task<std::vector<StartResult>> start(Batch batch) override {
    const std::string name = batch.names[0];
    const std::shared_ptr<const bool> wanted(&(creations()[name] = true),
                                             [name](const bool*) { creations().erase(name); });
    connect();
    co_await protection_->keep_budget();
    const Json pod = make_pod(batch);
    for (bool in_doubt = false; *wanted; in_doubt = true) {
      try {
        // Asking again would use up quota even if the name is taken, so after a lost reply the pod is looked
        // for.
        if (in_doubt) co_await io::sleep_for(500ms);
        if (in_doubt && co_await client_->find(path_of(name))) break;
        if (*wanted) co_await client_->create(kube::pods.path(space_), pod);
        break;
      } catch (const kube::Refusal& refusal) {
        // A conflict is either this pod's name, or a race with other pods for the quota.
        if ((refusal.status < 500 && refusal.status != 409) || contains(refusal.what(), "webhook"))
          co_return std::vector{refused(name, refusal)};
      } catch (const Failure& failure) {
        io::log(context_.pool, {Level::debug, "retry", fmt::format("creating {}: {}", name, failure.what())});
      }
    }
    co_return pool::same_result(batch.names, Outcome::accepted);
  }

  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    connect();
    co_return pool::same_result(
        batch.names, pods_->find(space_, batch.names[0]) != nullptr ? Outcome::accepted : Outcome::unknown);
  }

  Task<> stop(Batch batch) override {
    const std::string name = batch.names[0];
    while (creations().contains(name)) {
      creations()[name] = false;
      co_await io::sleep_for(50ms);
    }
    connect();
    for (const Instant deadline = io::now() + longest_deletion; io::now() < deadline;) {
      const auto pod = co_await client_->find(path_of(name));
      if (!pod || !is_ours(*pod)) co_return;
      if (!kube::is_terminating(*pod)) co_await client_->remove(path_of(name), kube::uid_of(*pod));
      // The watch tells when to look again, which spares the server a poll for each pod.
      const Instant look_again = io::now() + 5s;
      do {
        co_await io::sleep_for(50ms);
      } while (io::now() < look_again && pods_->find(space_, name) != nullptr);
    }
    throw Failure("its pod is still terminating after {}", format_duration(longest_deletion));
  }

  Task<std::vector<Listed>> list() override {
    connect();
    co_await pods_->settled();
    pods_->require_current();
    std::vector<Listed> listing;
    std::vector<Json> unprotected;
    for (const Json& pod : pods_->in(space_)) {
      if (naming_.is_rival(kube::name_of(pod))) listing.push_back({kube::name_of(pod)});
      if (!is_ours(pod)) continue;
      Listed& entry = listing.emplace_back(read_pod(pod));
      if (protection_->is_cordoned(pod)) entry.must_leave = "its node is cordoned";
      if (!protection_->changes(pod, true).is_null()) unprotected.push_back(pod);
    }
    if (!listing.empty() && !context_.dry_run && !protecting_)
      io::spawn(protect(shared_from_this(), std::move(unprotected)));
    co_return listing;
  }

  // A pod also drops out of the watch when its labels are edited.
  Task<bool> has_ended(std::string omitted) override {
    const auto pod = co_await client_->find(path_of(omitted));
    co_return !pod;
  }

  Task<pool::Findings> check(std::vector<Batch> samples) override {
    connect();
    auto rights = kube::Protection::rights(scope());
    rights.push_back({kube::pods, {"get", "list", "watch", "create", "delete"}, scope()});
    const std::vector<kube::Right> optional_rights{{kube::nodes, {"list", "watch"}, ""}};
    pool::Findings findings;
    for (const auto& right : co_await client_->missing(rights))
      findings.push_back({Level::error, "the account may not " + right});
    for (const auto& right : co_await client_->missing(optional_rights)) {
      findings.push_back(
          {Level::warning,
           fmt::format("the account may not {}, so workers will not leave a cordoned node", right)});
    }
    if (!recipe_.pod_template) co_return findings;
    for (const auto& sample : samples) {
      try {
        co_await client_->create(kube::pods.path(space_) + "?dryRun=All&fieldValidation=Strict",
                                 make_pod(sample));
        findings.push_back(
            {Level::info, fmt::format("namespace {} accepts a pod of shape {}", space_, sample.shape->name)});
      } catch (const kube::Refusal& refusal) {
        const bool passing = refused("", refusal).outcome != Outcome::failed;
        findings.push_back(
            {passing ? Level::warning : Level::error,
             fmt::format("a pod of shape {} is refused: {}", sample.shape->name, refusal.what())});
      }
    }
    co_return findings;
  }

 private:
  [[nodiscard]] std::string scope() const { return recipe_.watch_scope.value_or(space_); }
  [[nodiscard]] std::string path_of(const std::string& name) const { return kube::pods.path(space_, name); }
  [[nodiscard]] bool is_ours(const Json& pod) const {
    return naming_.owns(kube::name_of(pod)) && kube::label(pod, "ebb/owner") == context_.owner;
  }

  // Not in the constructor, since a kubeconfig that cannot be read yet must only blind the pool.
  void connect() {
    if (pods_) return;
    space_ = recipe_.space.empty() ? kube::load_config(recipe_.access).default_namespace : recipe_.space;
    pods_ = kube::Watch::shared(client_, kube::pods, scope(), recipe_.watch_scope ? "" : "ebb/pool");
    protection_.emplace(client_, scope(), space_, context_.owner);
    const auto on_object = [this](const Json& object) {
      if (object.is_null() || kube::namespace_of(object) == space_) context_.changed();
    };
    listeners_ = {pods_->listen(on_object), protection_->budget_watch().listen(on_object),
                  protection_->node_watch().listen([this](const Json& node) {
                    if (kube::at(node, {"spec", "taints"}).is_array() || node.is_null()) context_.changed();
                  })};
  }

  [[nodiscard]] Json make_pod(const Batch& batch) const {
    if (!recipe_.pod_template) throw Failure("there is no template");
    const policy::Variables values = pool::placeholders(context_, batch);
    Json pod = recipe_.pod_template->pod(values, *batch.shape);
    Json& metadata = pod["metadata"];
    for (const char* key : {"owner", "pool", "shape"})
      metadata["labels"][fmt::format("ebb/{}", key)] = values.at(key);
    metadata["labels"][version_label] = batch.shape->version;
    metadata["annotations"][container_annotation] = recipe_.pod_template->container_name();
    if (!recipe_.owner_reference.is_null())
      metadata["ownerReferences"] = Json::array({recipe_.owner_reference});
    // Protected from the start, so that no task can arrive before its label does.
    if (const Json changes = protection_->changes(pod, true); !changes.is_null()) pod.merge_patch(changes);
    return pod;
  }

  // Budgets come and go, and labels get edited.
  static Task<> protect(std::shared_ptr<KubernetesScaler> self, std::vector<Json> pods) {
    self->protecting_ = true;
    bool again = !pods.empty();
    try {
      co_await self->protection_->keep_budget();
      for (const auto& pod : pods) co_await self->protection_->apply(pod, true);
      self->protection_fault_.clear("the pods are protected again");
    } catch (const std::exception& error) {
      again = true;
      if (self->pods_->current())
        self->protection_fault_.raise(fmt::format("cannot protect the pods from eviction: {}", error.what()));
    }
    if (again) co_await io::sleep_for(1s);
    self->protecting_ = false;
    if (again) self->context_.changed();
  }

  KubernetesRecipe recipe_;
  pool::Context context_;
  Naming naming_;
  std::shared_ptr<kube::Client> client_;
  std::string space_;
  std::shared_ptr<kube::Watch> pods_;
  std::optional<kube::Protection> protection_;
  std::vector<std::shared_ptr<kube::Watch::Listener>> listeners_;
  bool protecting_ = false;
  io::Fault protection_fault_;
};

}  // namespace

std::string KubernetesRecipe::version(const policy::Shape& shape) const {
  return pod_template ? pod_template->version(shape) : "";
}

std::shared_ptr<pool::Scaler> KubernetesRecipe::make(const pool::Context& context) const {
  return std::make_shared<KubernetesScaler>(*this, context);
}

std::shared_ptr<policy::ScalerSettings> read_kubernetes_scaler(policy::Section& section,
                                                               const policy::Pool& pool,
                                                               const std::vector<policy::Shape>& shapes) {
  auto recipe = std::make_shared<KubernetesRecipe>();
  recipe->list_is_exact = true;
  recipe->container = section["container"].text().value_or("");
  recipe->identity = "kubernetes";
  // A discovered cluster's workers go where it is, and may be made from its own spec.
  if (!pool.discovers) {
    recipe->access = kube::Access::read(section);
    recipe->space = section["namespace"].text().value_or("");
    recipe->identity += fmt::format(" {} {}", recipe->access.context, recipe->space);
  }
  // The pods of a pool that has left the policy are only stopped, and their template may have gone with it.
  const policy::Field file =
      pool.discovers || pool.removed ? section["template"] : section.require("template");
  if (!pool.removed) recipe->pod_template = read_pod_template(file, recipe->container);
  for (const auto& shape : shapes) {
    if (!shape.nodes.empty())
      section.field().source().error(shape.line, shape.name + ": a shape of pods cannot have `nodes`");
  }
  return recipe;
}

}  // namespace ebb::scalers
