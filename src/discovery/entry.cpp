// Finds the clusters of one `discover` entry, and keeps their pods protected.
#include <algorithm>

#include "cluster.hpp"

namespace ebb::discovery {
namespace {

constexpr Duration round_every = 1s;
// Which entry protects a pod, so that each lifts only its own protection.
constexpr const char* entry_label = "ebb/protected-for";

class Discovery : public pool::Entry, public std::enable_shared_from_this<Discovery> {
 public:
  Discovery(pool::Site site, std::shared_ptr<const policy::Pool> policy)
      : site_(std::move(site)),
        policy_(std::move(policy)),
        client_(kube::Client::shared(recipe_of(*policy_).access)),
        hold_(plan::hold_named(site_.store->hold(policy_->name))),
        fault_(policy_->name, "discovery_failed"),
        protection_fault_(policy_->name, "protection_failed") {
    for (const auto& name : site_.store->pools_below(policy_->name)) remembered_.insert(name);
  }

  static Task<> run(std::shared_ptr<Discovery> self) {
    while (!self->closed_) {
      co_await self->round();
      co_await io::sleep_for(100ms);
      co_await self->signal_.wait_until(io::now() + round_every - 100ms);
    }
  }

  void set_policy(const std::shared_ptr<const policy::Pool>& policy) override {
    policy_ = policy;
    signal_.notify();
  }

  void set_retiring(bool retiring) override { retiring_ = retiring; }

  void set_hold(plan::Hold hold) override {
    hold_ = hold;
    site_.store->set_hold(policy_->name, std::string(name_of(hold)));
    for (auto* pool : pools()) pool->set_hold(hold);
  }

  void close() override {
    closed_ = true;
    clusters_.clear();
  }

  [[nodiscard]] const policy::Pool& policy() const override { return *policy_; }
  [[nodiscard]] bool holds_nothing() const override { return let_go_ && clusters_.empty(); }

  [[nodiscard]] std::vector<pool::Pool*> pools() const override {
    std::vector<pool::Pool*> all;
    for (const auto& [name, cluster] : clusters_) all.push_back(&cluster->pool());
    return all;
  }

  [[nodiscard]] std::optional<pool::Report> report() const override {
    pool::Report report;
    report.name = policy_->name;
    report.hold = hold_;
    report.healthy = has_looked_ && !fault_;
    report.max = limits().max;
    report.clusters = clusters_.size();
    for (const io::Fault* fault : {&fault_, &protection_fault_}) {
      if (*fault) report.problems.push_back(fault->message());
    }
    return report;
  }

 private:
  [[nodiscard]] const Recipe& recipe() const { return recipe_of(*policy_); }

  [[nodiscard]] policy::Limits limits() const { return policy::limits_at(*policy_, io::moment().wall); }

  // Until every cluster's workers have been listed, nobody knows how many there are.
  [[nodiscard]] int room() const {
    return workers_ >= unbounded ? 0 : limits().max - static_cast<int>(workers_);
  }

  // A pool asks before each plan, so only it and the one that asked last can have started workers. Counting
  // all of a thousand clusters each time would take most of a core.
  int room_for(const std::string& pool) {
    recount(std::exchange(last_to_ask_, pool));
    recount(pool);
    return room();
  }

  void recount(const std::string& name) {
    workers_ -= counted_[name];
    const auto cluster = clusters_.find(name);
    if (cluster == clusters_.end()) {
      counted_.erase(name);
      return;
    }
    const pool::Pool& pool = cluster->second->pool();
    workers_ += counted_[name] = pool.has_listed() ? std::ssize(pool.fleet().workers()) : unbounded;
  }

  std::shared_ptr<Scope> scope_of(const std::string& space) {
    auto& scope = scopes_[recipe().scope_of(space)];
    if (!scope)
      scope = std::make_shared<Scope>(client_, recipe().scope_of(space), [this] { signal_.notify(); });
    return scope;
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
      spaces_.insert(allowed.begin(), allowed.end());
      for (const auto& name : remembered_) spaces_.emplace(split(name, '/').at(1));
      const std::set<std::string> spaces = spaces_;
      std::vector<std::shared_ptr<Scope>> scopes;
      for (const auto& space : spaces) scopes.push_back(scope_of(space));
      for (const auto& scope : scopes) co_await scope->settled();
      if (closed_) co_return;
      // A namespace that cannot be read holds up no other.
      for (const auto& space : spaces) {
        try {
          survey(space, allowed.contains(space) && !retiring_, patches);
        } catch (const Failure& failure) {
          problem = failure.what();
        }
      }
    } catch (const std::exception& error) {
      problem = error.what();
    }
    has_looked_ = true;
    let_go_ = problem.empty() && patches.empty() && retiring_;
    if (problem.empty())
      fault_.clear("clusters can be discovered again");
    else
      fault_.raise("cannot discover clusters, so none is scaled or deleted: " + problem);
    if (room() > 0) wake_those_waiting();
    try {
      co_await io::all(std::move(patches));
      if (problem.empty()) protection_fault_.clear("the clusters are protected again");
    } catch (const std::exception& error) {
      protection_fault_.raise(fmt::format("cannot protect the clusters from eviction: {}", error.what()));
    }
  }

  // One cluster's workers going makes room for another's.
  void wake_those_waiting() const {
    const policy::Limits now = limits();
    for (auto* pool : pools()) {
      const int reserve = std::max(now.min, pool->fleet().policy().min) + now.spare;
      if (!pool->fleet().observation().demand.empty() || std::ssize(pool->fleet().workers()) < reserve)
        pool->wake();
    }
  }

  [[nodiscard]] bool is_scheduler(const Sighting& sighting) const {
    const auto matches = [&](const Json* object) {
      return recipe().selector.matches(kube::labels_of(*object));
    };
    return !kube::is_terminating(*sighting.service) &&
           (matches(sighting.service) ||
            (!sighting.schedulers.empty() && std::ranges::all_of(sighting.schedulers, matches)));
  }

  // By pool name: the schedulers that match, and those that were found earlier and may still have workers.
  std::map<std::string, std::pair<Sighting, bool>> sightings(const Space& space, const std::string& name,
                                                             bool allowed) {
    const std::string prefix = fmt::format("{}/{}/", policy_->name, name);
    std::map<std::string, std::pair<Sighting, bool>> found;
    for (auto known = remembered_.lower_bound(prefix);
         known != remembered_.end() && known->starts_with(prefix); ++known)
      found[*known];
    // Several Services may lead to one scheduler. The one that is in use already stays so.
    std::set<const Json*> taken;
    for (const bool known : {true, false}) {
      for (const Json& service : scope_of(name)->services->in(name)) {
        const std::string pool = prefix + kube::name_of(service);
        if (remembered_.contains(pool) != known) continue;
        Sighting sighting = space.sight(service);
        // Where only its pod is labelled, a cluster must not drop out of sight while that pod is missing.
        const bool between_pods = clusters_.contains(pool) && sighting.schedulers.empty();
        const bool matches = allowed && (between_pods || is_scheduler(sighting)) &&
                             (sighting.schedulers.empty() || taken.insert(sighting.schedulers[0]).second);
        if (matches || known) found[pool] = {std::move(sighting), matches};
      }
    }
    return found;
  }

  void survey(const std::string& name, bool allowed, std::vector<Task<>>& patches) {
    const auto scope = scope_of(name);
    scope->require_current();
    const Space space(*scope, name);
    auto& protection =
        protections_.try_emplace(name, client_, recipe().scope_of(name), name, site_.owner).first->second;
    std::set<std::string> in_use;
    for (const auto& [pool, found] : sightings(space, name, allowed)) {
      const auto& [sighting, matches] = found;
      Cluster& cluster =
          track(pool, {client_, scope, name, pool.substr(pool.rfind('/') + 1)}, sighting, matches);
      if (matches) {
        cluster.add_pods_in_use(space, sighting, protection, in_use);
      } else if (cluster.pool().has_listed() && cluster.pool().fleet().workers().empty()) {
        io::log(pool, {Level::info, "forgotten", "the cluster is gone, or no longer matches"});
        clusters_.erase(pool);
        recount(pool);
        remembered_.erase(pool);
        site_.store->remove_pool(pool);
      }
    }
    if (site_.dry_run || hold_ == plan::Hold::paused || !protection.budget_watch().current()) return;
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
  }

  Cluster& track(const std::string& pool, const Cluster::Place& place, const Sighting& sighting,
                 bool matches) {
    auto& cluster = clusters_[pool];
    if (!cluster) {
      const auto room = [weak = weak_from_this(), pool] {
        return weak.expired() ? 0 : weak.lock()->room_for(pool);
      };
      cluster = std::make_unique<Cluster>(site_, pool, place, room);
    }
    cluster->update(policy_, sighting, matches);
    recount(pool);
    if (remembered_.insert(pool).second) {
      io::log(pool, {Level::info, "discovered", "found a Dask cluster"});
      cluster->pool().set_hold(hold_);
    }
    return *cluster;
  }

  pool::Site site_;
  std::shared_ptr<const policy::Pool> policy_;
  std::shared_ptr<kube::Client> client_;
  plan::Hold hold_;
  bool retiring_ = false;
  bool closed_ = false;
  bool has_looked_ = false;
  bool let_go_ = false;
  io::Signal signal_;
  io::Fault fault_;
  io::Fault protection_fault_;

  std::shared_ptr<kube::Watch> namespaces_;
  std::set<std::string> spaces_;  // all that have been allowed, as they may hold protected pods
  std::map<std::string, std::shared_ptr<Scope>> scopes_;
  std::map<std::string, kube::Protection> protections_;
  std::set<std::string> remembered_;  // the names of the pools, also from before a restart
  std::map<std::string, std::unique_ptr<Cluster>> clusters_;

  std::map<std::string, std::int64_t> counted_;  // each cluster's part in workers_
  std::int64_t workers_ = 0;
  std::string last_to_ask_;
};

}  // namespace

std::shared_ptr<pool::Entry> Recipe::open(const pool::Site& site,
                                          std::shared_ptr<const policy::Pool> policy) const {
  auto discovery = std::make_shared<Discovery>(site, std::move(policy));
  io::spawn(Discovery::run(discovery));
  return discovery;
}

}  // namespace ebb::discovery
