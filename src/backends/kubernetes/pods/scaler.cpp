#include "scaler.hpp"

#include <algorithm>
#include <set>

#include "backends/kubernetes/client/protection.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"
#include "pod_status.hpp"

namespace ebb::kube {
namespace {

using io::Json;
using io::Task;
using runtime::Batch;
using Outcome = StartResult::Outcome;

constexpr Duration longest_deletion = 10min;

StartResult refused(const std::string& name, const Refusal& refusal) {
  if (refusal.status == 429) return {name, Outcome::throttled, "throttled by the API server"};
  if (contains(refusal.what(), "exceeded quota")) {
    return {name, Outcome::no_capacity, fmt::format("the namespace's quota is used up ({})", refusal.what())};
  }
  return {name, Outcome::failed, refusal.what()};
}

class KubernetesScaler : public runtime::Scaler {
 public:
  KubernetesScaler(KubernetesRecipe recipe, runtime::Context context)
      : recipe_(std::move(recipe)),
        context_(std::move(context)),
        naming_(context_.owner, context_.pool),
        client_(Client::shared(recipe_.access)),
        protection_fault_(context_.pool, "protection_failed") {}

  Task<std::vector<StartResult>> start(Batch batch) override {
    const std::string name = batch.names[0];
    creations_.insert(name);
    const std::shared_ptr<void> creating(nullptr, [&](void*) { creations_.erase(name); });
    connect();
    co_await protection_->keep_budget();
    const Json pod = make_pod(batch);
    for (bool in_doubt = false; creations_.contains(name); in_doubt = true) {
      try {
        // Asking again would use up quota even if the name is taken, so after a lost reply the pod is looked
        // for.
        if (in_doubt) co_await io::sleep_for(500ms);
        if (in_doubt && co_await client_->find(path_of(name))) break;
        if (creations_.contains(name)) co_await client_->create(pods.path(space_), pod);
        break;
      } catch (const Refusal& refusal) {
        // A conflict is either this pod's name, or a race with other pods for the quota.
        if ((refusal.status < 500 && refusal.status != 409) || contains(refusal.what(), "webhook"))
          co_return std::vector{refused(name, refusal)};
      } catch (const Failure& failure) {
        io::log(context_.pool, {Level::debug, "retry", fmt::format("creating {}: {}", name, failure.what())});
      }
    }
    co_return runtime::same_result(batch.names, Outcome::accepted);
  }

  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    connect();
    co_return runtime::same_result(
        batch.names, pods_->find(space_, batch.names[0]) != nullptr ? Outcome::accepted : Outcome::unknown);
  }

  Task<> abandon_start(Names workers) override {
    for (const auto& name : workers) creations_.erase(name);
    co_return;
  }

  Task<> stop(Batch batch) override {
    const std::string name = batch.names[0];
    connect();
    for (const Instant deadline = io::now() + longest_deletion; io::now() < deadline;) {
      const auto pod = co_await client_->find(path_of(name));
      if (!pod || !is_ours(*pod)) co_return;
      if (!is_terminating(*pod)) co_await client_->remove(path_of(name), uid_of(*pod));
      // The watch tells when to look again, which spares the server a poll for each pod.
      const std::shared_ptr<void> waiting(nullptr, [&](void*) { deletions_.erase(name); });
      // If it has yet to show the pod, there is nothing to wait for.
      const Duration patience = pods_->find(space_, name) != nullptr ? 5s : 100ms;
      co_await deletions_[name].wait_until(io::now() + patience);
    }
    throw Failure("its pod is still terminating after {}", format_duration(longest_deletion));
  }

  Task<std::vector<Listed>> list() override {
    connect();
    co_await pods_->settled();
    pods_->require_current();
    std::vector<Listed> listing;
    for (const Json& pod : pods_->in(space_)) {
      if (naming_.is_rival(name_of(pod))) listing.push_back({name_of(pod)});
      if (!is_ours(pod)) continue;
      Listed& entry = listing.emplace_back(read_pod(pod));
      if (protection_->is_cordoned(pod)) entry.must_leave = "its node is cordoned";
      entry.is_unprotected = !protection_->has_budget() || !protection_->changes(pod, true).is_null();
    }
    co_return listing;
  }

  // Budgets come and go, and labels get edited.
  Task<> protect() override {
    connect();
    std::vector<Json> unprotected;
    for (const Json& pod : pods_->in(space_)) {
      if (is_ours(pod) && !protection_->changes(pod, true).is_null()) unprotected.push_back(pod);
    }
    try {
      co_await protection_->keep_budget();
      for (const auto& pod : unprotected) co_await protection_->apply(pod, true);
      protection_fault_.clear("the pods are protected again");
    } catch (const std::exception& error) {
      if (pods_->current())
        protection_fault_.raise(fmt::format("cannot protect the pods from eviction: {}", error.what()));
    }
  }

  // A pod also drops out of the watch when its labels are edited.
  Task<bool> has_ended(std::string omitted) override {
    const auto pod = co_await client_->find(path_of(omitted));
    co_return !pod;
  }

  Task<runtime::Findings> check(std::vector<Batch> samples) override {
    connect();
    auto rights = Protection::rights(scope());
    rights.push_back({pods, {"get", "list", "watch", "create", "delete"}, scope()});
    const std::vector<Right> optional_rights{{nodes, {"list", "watch"}, ""}};
    runtime::Findings findings;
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
        co_await client_->create(pods.path(space_) + "?dryRun=All&fieldValidation=Strict", make_pod(sample));
        findings.push_back(
            {Level::info, fmt::format("namespace {} accepts a pod of shape {}", space_, sample.shape->name)});
      } catch (const Refusal& refusal) {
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
  [[nodiscard]] std::string path_of(const std::string& name) const { return pods.path(space_, name); }
  [[nodiscard]] bool is_ours(const Json& pod) const {
    return naming_.owns(name_of(pod)) && label(pod, "ebb/owner") == context_.owner;
  }

  // Not in the constructor, since a kubeconfig that cannot be read yet must only blind the pool.
  void connect() {
    if (pods_) return;
    space_ = recipe_.space.empty() ? load_config(recipe_.access).default_namespace : recipe_.space;
    pods_ = Watch::shared(client_, pods, scope(), recipe_.watch_scope ? "" : "ebb/pool");
    protection_.emplace(client_, scope(), space_, context_.owner);
    const auto on_object = [this](const Json& object) {
      if (!object.is_null() && namespace_of(object) != space_) return;
      context_.changed();
      const auto deletion = deletions_.find(name_of(object));
      if (deletion != deletions_.end() && pods_->find(space_, deletion->first) == nullptr)
        deletion->second.notify();
    };
    listeners_ = {pods_->listen(on_object), protection_->budget_watch().listen(on_object),
                  protection_->node_watch().listen([this](const Json& node) {
                    if (at(node, {"spec", "taints"}).is_array() || node.is_null()) context_.changed();
                  })};
  }

  [[nodiscard]] Json make_pod(const Batch& batch) const {
    const auto own = recipe_.templates.find(batch.shape->name);
    if (own == recipe_.templates.end() && !recipe_.pod_template) throw Failure("there is no template");
    const PodTemplate& model = own != recipe_.templates.end() ? own->second : recipe_.pod_template.value();
    const policy::Variables values = runtime::placeholders(context_, batch);
    Json pod = model.pod(values, *batch.shape);
    Json& metadata = pod["metadata"];
    for (const char* key : {"owner", "pool", "shape"})
      metadata["labels"][fmt::format("ebb/{}", key)] = values.at(key);
    metadata["labels"][version_label] = batch.shape->version;
    metadata["annotations"][container_annotation] = model.container_name();
    if (!recipe_.owner_reference.is_null())
      metadata["ownerReferences"] = Json::array({recipe_.owner_reference});
    // Protected from the start, so that no task can arrive before its label does.
    if (const Json changes = protection_->changes(pod, true); !changes.is_null()) pod.merge_patch(changes);
    return pod;
  }

  KubernetesRecipe recipe_;
  runtime::Context context_;
  Naming naming_;
  std::shared_ptr<Client> client_;
  std::string space_;
  std::shared_ptr<Watch> pods_;
  std::optional<Protection> protection_;
  std::vector<std::shared_ptr<Watch::Listener>> listeners_;
  std::set<std::string> creations_;  // the pods that are being created, and still wanted
  std::map<std::string, io::Signal> deletions_;
  io::LoggedFault protection_fault_;
};

}  // namespace

std::string KubernetesRecipe::version(const policy::Shape& shape) const {
  return pod_template ? pod_template->version(shape) : "";
}

Task<> KubernetesRecipe::release(runtime::Context context) const {
  return Protection::lift_all(Client::shared(access),
                              space.empty() ? load_config(access).default_namespace : space, context.owner);
}

std::shared_ptr<runtime::Scaler> KubernetesRecipe::make(const runtime::Context& context) const {
  return std::make_shared<KubernetesScaler>(*this, context);
}

std::shared_ptr<policy::ScalerSettings> read_scaler(policy::Section& section, const policy::Pool& pool,
                                                    const std::vector<policy::Shape>& shapes) {
  auto recipe = std::make_shared<KubernetesRecipe>();
  recipe->list_is_exact = true;
  recipe->at_once = unbounded;  // its client bounds the requests, and a stop mostly waits
  recipe->container = section["container"].text().value_or("");
  recipe->identity = "kubernetes";
  // A discovered cluster's workers go where it is, and may be made from its own spec.
  if (!pool.discovers) {
    recipe->access = Access::read(section);
    recipe->space = section["namespace"].text().value_or("");
    recipe->identity += fmt::format(" {} {}", recipe->access.key(), recipe->space);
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

}  // namespace ebb::kube
