// Finds the clusters of one `discover` entry, and keeps their pods protected.
#include <algorithm>

#include "cluster.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/model/naming.hpp"

namespace ebb::discovery {
namespace {

constexpr Duration round_every = 1s;
constexpr Duration round_gap = 100ms;  // however much changes
// Which entry protects a pod, so that each lifts only its own protection.
constexpr const char* entry_label = "ebb/protected-for";

class ClusterFinder : public runtime::Discovery {
 public:
  ClusterFinder(runtime::Runtime& runtime, engine::PoolPolicy policy)
      : runtime_(runtime),
        policy_(std::move(policy)),
        client_(kube::Client::shared(recipe_of(*policy_).access)),
        fault_(policy_->name, "discovery_failed"),
        protection_fault_(policy_->name, "protection_failed") {
    for (const auto& name : runtime.store().pools_below(policy_->name)) remembered_.insert(name);
  }

  static Task<> run(std::shared_ptr<ClusterFinder> self) {
    // Not at once, since a round needs the engine to take each event as it is sent.
    for (Instant next = long_ago; !self->closed_; next = io::now() + round_every - round_gap) {
      co_await self->signal_.wait_until(next);
      co_await self->round();
      co_await io::sleep_for(round_gap);
    }
  }

  void set_policy(engine::PoolPolicy policy) override {
    policy_ = std::move(policy);
    signal_.notify();
  }

  void close() override {
    closed_ = true;
    clusters_.clear();
  }

  Task<std::string> read_lease() override {
    const auto lease = co_await client_->find(leases.path(recipe().lease_space(), lease_name()));
    lease_uid_ = lease ? kube::uid_of(*lease) : "";
    co_return lease ? kube::text_at(*lease, {"spec", "holderIdentity"}) : "";
  }

  Task<> write_lease(std::string text) override {
    Json lease{{"metadata", {{"name", lease_name()}}}, {"spec", {{"holderIdentity", text}}}};
    if (lease_uid_.empty())
      co_await client_->create(leases.path(recipe().lease_space()), std::move(lease));
    else
      co_await client_->patch(leases.path(recipe().lease_space(), lease_name()), lease_uid_,
                              std::move(lease));
  }

 private:
  // What ebb watches of one namespace, for as long as that may hold clusters or protected pods.
  struct Watched {
    std::shared_ptr<Scope> scope;
    kube::Protection protection;
  };

  [[nodiscard]] const Recipe& recipe() const { return recipe_of(*policy_); }

  [[nodiscard]] std::string lease_name() const {
    return fmt::format("ebb-{}-{}", Naming::slug(policy_->name),
                       digest(runtime_.owner() + "/" + policy_->name, 6));
  }

  void watch(const std::string& space) {
    if (spaces_.contains(space)) return;
    std::erase_if(scopes_, [](const auto& entry) { return entry.second.expired(); });
    const std::string name = recipe().scope_of(space);
    auto scope = scopes_[name].lock();
    if (!scope) scopes_[name] = scope = std::make_shared<Scope>(client_, name, [this] { signal_.notify(); });
    spaces_.emplace(space, Watched{scope, kube::Protection(client_, name, space, runtime_.owner())});
  }

  // Those that the policy allows.
  Task<std::set<std::string>> allowed_spaces() {
    if (recipe().namespace_selector && !namespaces_)
      namespaces_ = kube::Watch::shared(client_, kube::namespaces, "");
    if (namespaces_) co_await namespaces_->settled();
    std::set<std::string> spaces(recipe().namespaces.begin(), recipe().namespaces.end());
    if (!recipe().namespace_selector || !namespaces_) co_return spaces;
    namespaces_->require_current();
    for (const Json& space : namespaces_->in("")) {
      if (recipe().namespace_selector->matches(kube::labels_of(space))) spaces.insert(kube::name_of(space));
    }
    co_return spaces;
  }

  Task<> round() {
    std::vector<Task<>> patches;
    std::string problem;
    try {
      const std::set<std::string> allowed = co_await allowed_spaces();
      for (const auto& space : allowed) watch(space);
      for (const auto& name : remembered_) watch(std::string(split(name, '/').at(1)));
      for (const auto& entry : spaces_) co_await entry.second.scope->settled();
      if (closed_) co_return;
      for (auto next = spaces_.begin(); next != spaces_.end();) {
        const auto space = next++;
        // A namespace that cannot be read holds up no other.
        try {
          if (!survey(space->first, space->second, allowed.contains(space->first) && !policy_->removed,
                      patches) &&
              !allowed.contains(space->first))
            spaces_.erase(space);
        } catch (const Failure& failure) {
          problem = failure.what();
        }
      }
    } catch (const std::exception& error) {
      problem = error.what();
    }
    engine::event::Surveyed news{
        problem.empty(), problem.empty() && patches.empty() && policy_->removed && clusters_.empty(), {}};
    if (problem.empty())
      fault_.clear("clusters can be discovered again");
    else
      fault_.raise("cannot discover clusters, so none is scaled or deleted: " + problem);
    try {
      co_await io::all(std::move(patches));
      if (problem.empty()) protection_fault_.clear("the clusters are protected again");
    } catch (const std::exception& error) {
      protection_fault_.raise(fmt::format("cannot protect the clusters from eviction: {}", error.what()));
    }
    for (const io::LoggedFault* fault : {&fault_, &protection_fault_}) {
      if (*fault) news.problems.push_back(fault->message());
    }
    if (!closed_) runtime_.send({policy_->name, std::move(news)});
  }

  [[nodiscard]] bool is_scheduler(const ClusterObjects& objects) const {
    const auto matches = [&](const Json* object) {
      const kube::Labels labels = kube::labels_of(*object);
      return std::ranges::any_of(recipe().selectors,
                                 [&](const auto& selector) { return selector.matches(labels); });
    };
    return !kube::is_terminating(*objects.service) &&
           (matches(objects.service) ||
            (!objects.schedulers.empty() && std::ranges::all_of(objects.schedulers, matches)));
  }

  // By pool name: the schedulers that match, and those that were found earlier and may still have workers.
  std::map<std::string, std::pair<ClusterObjects, bool>> clusters_in(const Space& space, const Scope& scope,
                                                                     const std::string& name, bool allowed) {
    const std::string prefix = fmt::format("{}/{}/", policy_->name, name);
    std::map<std::string, std::pair<ClusterObjects, bool>> found;
    for (auto known = remembered_.lower_bound(prefix);
         known != remembered_.end() && known->starts_with(prefix); ++known)
      found[*known];
    // Several Services may lead to one scheduler. The one that is in use already stays so.
    std::set<const Json*> taken;
    for (const bool known : {true, false}) {
      for (const Json& service : scope.services->in(name)) {
        const std::string pool = prefix + kube::name_of(service);
        if (remembered_.contains(pool) != known) continue;
        ClusterObjects objects = space.objects_of(service);
        // Where only its pod is labelled, a cluster must not drop out of sight while that pod is missing.
        const bool between_pods = clusters_.contains(pool) && objects.schedulers.empty();
        const bool matches = allowed && !objects.is_ownerless && (between_pods || is_scheduler(objects)) &&
                             (objects.schedulers.empty() || taken.insert(objects.schedulers[0]).second);
        if (matches || known) found[pool] = {std::move(objects), matches};
      }
    }
    return found;
  }

  // Returns whether the namespace may still hold anything of ours.
  bool survey(const std::string& name, Watched& watched, bool allowed, std::vector<Task<>>& patches) {
    const auto& scope = watched.scope;
    kube::Protection& protection = watched.protection;
    scope->require_current();
    const Space space(*scope, name);
    std::set<std::string> in_use;
    const auto found_here = clusters_in(space, *scope, name, allowed);
    for (const auto& [pool, found] : found_here) {
      const auto& [objects, matches] = found;
      const Cluster::Place place{client_, scope, name, pool.substr(pool.rfind('/') + 1)};
      Cluster& cluster = clusters_.try_emplace(pool, runtime_, pool, place).first->second;
      remembered_.insert(pool);
      cluster.update(policy_, objects, matches);
      if (matches) {
        cluster.add_pods_in_use(space, objects, protection, in_use);
        cluster.shrink_groups(space, objects, patches);
      } else if (!cluster.is_open()) {
        clusters_.erase(pool);
        remembered_.erase(pool);
      }
    }
    const auto is_protected = [&](const Json& pod) { return kube::label(pod, entry_label) == policy_->name; };
    const bool holds_something =
        !found_here.empty() || std::ranges::any_of(scope->pods->in(name), is_protected);
    if (!runtime_.engine().acts_on(policy_->name, io::now()) || !protection.budget_watch().current())
      return holds_something;
    for (const Json& pod : scope->pods->in(name)) {
      const std::string protector = kube::label(pod, entry_label);
      const bool wanted = in_use.contains(kube::name_of(pod));
      const bool ours_to_change = protector == policy_->name ||
                                  (protector.empty() && wanted && kube::label(pod, "ebb/owner").empty());
      Json patch = ours_to_change ? protection.changes(pod, wanted) : Json();
      if (patch.is_null()) continue;
      patch["metadata"]["labels"][entry_label] = wanted ? Json(policy_->name) : Json();
      patches.push_back(
          client_->patch(kube::pods.path(name, kube::name_of(pod)), kube::uid_of(pod), std::move(patch)));
    }
    if (!in_use.empty()) patches.push_back(protection.keep_budget());
    return holds_something;
  }

  runtime::Runtime& runtime_;
  engine::PoolPolicy policy_;
  std::shared_ptr<kube::Client> client_;
  bool closed_ = false;
  io::Signal signal_;
  io::LoggedFault fault_;
  io::LoggedFault protection_fault_;
  std::string lease_uid_;

  std::shared_ptr<kube::Watch> namespaces_;
  std::map<std::string, Watched> spaces_;
  std::map<std::string, std::weak_ptr<Scope>> scopes_;
  std::set<std::string> remembered_;  // the names of the pools, also from before a restart
  std::map<std::string, Cluster> clusters_;
};

}  // namespace

std::shared_ptr<runtime::Discovery> Recipe::open(runtime::Runtime& runtime, engine::PoolPolicy policy) const {
  auto finder = std::make_shared<ClusterFinder>(runtime, std::move(policy));
  io::spawn(ClusterFinder::run(finder));
  return finder;
}

}  // namespace ebb::discovery
