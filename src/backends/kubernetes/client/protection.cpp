#include "protection.hpp"

#include <algorithm>

#include "ebb/model/naming.hpp"

namespace ebb::kube {
namespace {

constexpr const char* protected_label = "ebb/protected";
constexpr const char* protector_label = "ebb/protected-by";
// Which of the annotations below ebb has added, so that it takes away no others.
constexpr const char* added_annotation = "ebb/added";
const Labels annotations{{"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"},
                         {"karpenter.sh/do-not-disrupt", "true"}};
// Each value of the label has a budget with maxUnavailable: 0. Under one budget, Kubernetes would count the
// bare pods as spares of the others. A large minAvailable would do for both, but monitoring takes that for a
// fault.
constexpr const char* bare = "true";
constexpr const char* managed = "managed";

constexpr std::array kinds{bare, managed};

const char* kind_of(const Json& pod) { return at(owner_of(pod), {"controller"}) == true ? managed : bare; }

}  // namespace

Protection::Protection(std::shared_ptr<Client> client, const std::string& scope, std::string space,
                       std::string owner)
    : client_(std::move(client)),
      space_(std::move(space)),
      owner_(std::move(owner)),
      budgets_(Watch::shared(client_, budgets, scope)),
      nodes_(Watch::shared(client_, nodes, "")) {}

std::vector<Right> Protection::rights(const std::string& scope) {
  return {{budgets, {"list", "watch", "create"}, scope}, {pods, {"patch"}, scope}};
}

std::string Protection::budget_name(std::string_view kind) const {
  return fmt::format("ebb-{}-{}{}", Naming::slug(owner_), digest(owner_, 4), kind == bare ? "" : "-managed");
}

bool Protection::has_budget() const {
  return budgets_->current() && budgets_->find(space_, budget_name(bare)) != nullptr &&
         budgets_->find(space_, budget_name(managed)) != nullptr;
}

Task<> Protection::keep_budget() {
  co_await budgets_->settled();
  budgets_->require_current();
  if (has_budget() || io::now() < budget_made_at_ + 1s) co_return;
  budget_made_at_ = io::now();
  for (const char* kind : kinds) {
    Json budget{{"metadata", {{"name", budget_name(kind)}, {"labels", {{"ebb/owner", owner_}}}}}};
    budget["spec"]["maxUnavailable"] = 0;
    budget["spec"]["selector"]["matchLabels"] = {{protected_label, kind}, {protector_label, owner_}};
    try {
      co_await client_->create(budgets.path(space_), std::move(budget));
    } catch (const Refusal& refusal) {
      if (refusal.status != 409) throw;
    }
  }
}

Task<> Protection::lift_all(std::shared_ptr<Client> client, std::string scope, std::string owner) {
  const Protection protection(client, scope, scope, owner);
  const Json protected_pods =
      co_await client->get(fmt::format("{}?labelSelector={}%3D{}", pods.path(scope), protector_label, owner));
  for (const auto& pod : list_at(protected_pods, {"items"}))
    co_await client->patch(pods.path(namespace_of(pod), name_of(pod)), uid_of(pod),
                           protection.changes(pod, false));
  const Json ours =
      co_await client->get(fmt::format("{}?labelSelector=ebb/owner%3D{}", budgets.path(scope), owner));
  try {
    for (const auto& budget : list_at(ours, {"items"}))
      co_await client->remove(budgets.path(namespace_of(budget), name_of(budget)), uid_of(budget));
  } catch (const Refusal& refusal) {
    // They select nothing any more, and the daemon's own roles cannot delete them.
    if (refusal.status != 403) throw;
  }
}

bool Protection::is_under_another_budget(const Json& pod) const {
  Labels labels = labels_of(pod);
  labels[protected_label] = kind_of(pod);
  labels[protector_label] = owner_;
  return std::ranges::any_of(budgets_->in(space_), [&](const Json& budget) {
    const Json& selector = at(budget, {"spec", "selector"});
    return !name_of(budget).starts_with(budget_name(bare)) && selector.is_object() &&
           Selector::from(selector).matches(labels);
  });
}

bool Protection::has_touched(const Json& pod) const { return label(pod, protector_label) == owner_; }

Json Protection::changes(const Json& pod, bool wanted) const {
  if (!has_touched(pod) && (!wanted || !label(pod, protector_label).empty())) return nullptr;
  Json metadata;
  const auto set = [&](const char* map, const std::string& key, const Json& value) {
    if (at(pod, {"metadata", map, key.c_str()}) != value) metadata[map][key] = value;
  };
  set("labels", protector_label, wanted ? Json(owner_) : Json());
  set("labels", protected_label, wanted && !is_under_another_budget(pod) ? Json(kind_of(pod)) : Json());
  const std::string added_before = text_at(pod, {"metadata", "annotations", added_annotation});
  Names added;
  for (const auto& [key, value] : annotations) {
    if (!contains(added_before, key) && !at(pod, {"metadata", "annotations", key.c_str()}).is_null())
      continue;
    set("annotations", key, wanted ? Json(value) : Json());
    added.push_back(key);
  }
  set("annotations", added_annotation, wanted ? Json(join(added, ",")) : Json());
  return metadata.is_null() ? Json() : Json{{"metadata", metadata}};
}

Task<> Protection::apply(Json pod, bool wanted) {
  Json patch = changes(pod, wanted);
  if (!patch.is_null())
    co_await client_->patch(pods.path(space_, name_of(pod)), uid_of(pod), std::move(patch));
}

bool Protection::is_cordoned(const Json& pod) const {
  static const Names taints{"karpenter.sh/disrupted", "karpenter.sh/disruption",
                            "ToBeDeletedByClusterAutoscaler"};
  const Json* node = nodes_->current() ? nodes_->find("", text_at(pod, {"spec", "nodeName"})) : nullptr;
  if (node == nullptr) return false;
  const auto empties = [](const Json& taint) { return contains(taints, text_at(taint, {"key"})); };
  return at(*node, {"spec", "unschedulable"}) == true ||
         std::ranges::any_of(list_at(*node, {"spec", "taints"}), empties);
}

}  // namespace ebb::kube
