#include "cluster.hpp"

namespace ebb::discovery {
namespace {

// A client that reconnects should not make the labels flap.
constexpr Duration protection_lingers = 3s;
constexpr Duration evacuate_every = 10s;
// The operator gets this long to shrink a group itself. After a failure it waits for a minute.
constexpr Duration operators_turn = 5s;
constexpr Duration operators_memory = 2min;

// Its pods' owner is named after it, and their template.
std::string deployment_of(const Json& pod) {
  const std::string owner = kube::text_at(kube::owner_of(pod), {"name"});
  return owner.substr(0, owner.rfind('-'));
}

Task<> delete_deployment(std::shared_ptr<kube::Client> client, std::string space, std::string name) {
  io::Request request{.method = "DELETE", .target = deployments.path(space, name)};
  const io::Response response = co_await client->send(std::move(request));
  if (response.status >= 300 && response.status != 404) throw kube::Refusal(response);
}

}  // namespace

Cluster::Cluster(runtime::Runtime& runtime, const std::string& name, const Place& place)
    : runtime_(runtime),
      name_(name),
      place_(place),
      link_(std::make_shared<Link>(place.client, place.scope, place.space, place.service)),
      remover_(std::make_shared<ClusterRemover>(place.client, name, place.space)) {}

void Cluster::update(const std::shared_ptr<const policy::Pool>& entry, const ClusterObjects& objects,
                     bool matches) {
  link_->update(objects);
  remover_->update(objects);
  std::string inputs = policy_inputs(objects, *link_);
  // What is left of a cluster that is being deleted says nothing of how its workers should be.
  const bool has_changed = !policy_.pool || (matches && (entry != entry_ || inputs != inputs_));
  if (has_changed) {
    entry_ = entry;
    inputs_ = std::move(inputs);
    policy_ = cluster_policy(*entry, name_, place_.space, objects, link_, remover_);
  }
  if (std::exchange(matches_, matches) != matches || has_changed || (matches && !is_open())) {
    engine::event::Found found{policy_.pool,
                               is_open() ? std::nullopt : runtime_.recall(*policy_.pool),
                               matches,
                               policy_.may_start_workers,
                               {}};
    for (const auto& complaint : policy_.complaints)
      found.notices.push_back({complaint.message, complaint.message});
    runtime_.send({name_, std::move(found)});
  }
  if (!matches || !runtime_.engine().acts_on(entry->name, io::now())) return;
  const Names before = std::exchange(complained_of_, {});
  for (const auto& complaint : policy_.complaints) {
    if (!contains(before, complained_of_.emplace_back(complaint.message))) remover_->complain(complaint);
  }
}

void Cluster::add_pods_in_use(const Space& space, const ClusterObjects& objects,
                              const kube::Protection& protection, std::set<std::string>& pods) {
  const engine::Activity activity = runtime_.engine().activity(name_);
  const UsageTimers& timers = activity.timers;
  const bool in_use = timers.use != Use::empty || timers.unchanged_for < protection_lingers;
  const auto keep = [&](const Json& pod) {
    // While blind, what is protected stays so, unless the scheduler is down and there is nothing left to
    // lose.
    const bool alive = !objects.schedulers.empty() && scheduler_runs(*objects.schedulers[0]);
    if (activity.blind ? protection.has_touched(pod) && alive : in_use) pods.insert(kube::name_of(pod));
  };
  for (const Json* pod : objects.schedulers) keep(*pod);

  std::map<const Json*, std::vector<const Member*>> workers;
  if (objects.dask_cluster != nullptr) {
    for (const Json* pod :
         space.pods_labelled("dask.org/cluster-name", kube::name_of(*objects.dask_cluster))) {
      if (kube::label(*pod, "dask.org/component") == "worker") workers.try_emplace(pod);
    }
  }
  for (const Member* member : activity.others) {
    if (const Json* pod = space.pod_at(member->host)) workers[pod].push_back(member);
  }
  Names to_evacuate;
  for (const auto& [pod, members] : workers) {
    const bool busy = std::ranges::any_of(members, &Member::busy);
    const bool has_work = busy || std::ranges::any_of(members, &Member::holds_results);
    const bool must_move = !activity.blind && protection.is_cordoned(*pod);
    if (has_work || !must_move) keep(*pod);
    if (!must_move || !has_work || busy) continue;
    for (const Member* member : members) to_evacuate.push_back(member->name);
  }
  evacuate(std::move(to_evacuate));
}

void Cluster::evacuate(Names members) {
  if (members.empty() || io::now() < evacuated_at_ + evacuate_every) return;
  evacuated_at_ = io::now();
  runtime_.send({name_, engine::event::Evacuate{std::move(members)}});
}

void Cluster::shrink_groups(const Space& space, const ClusterObjects& objects, std::vector<Task<>>& calls) {
  const engine::Activity activity = runtime_.engine().activity(name_);
  if (activity.has_workers) had_workers_at_ = io::now();
  const auto earlier = std::exchange(in_surplus_since_, {});
  if (activity.blind || io::now() > had_workers_at_ + operators_memory ||
      !runtime_.engine().acts_on(entry_->name, io::now()))
    return;
  Names to_evacuate;
  for (const Json* group : objects.groups) {
    std::map<std::string, std::vector<const Member*>> workers;  // by Deployment
    for (const Json* pod : space.pods_labelled("dask.org/workergroup-name", kube::name_of(*group))) {
      if (kube::is_terminating(*pod) || kube::text_at(kube::owner_of(*pod), {"kind"}) != "ReplicaSet")
        continue;
      const auto is_in_pod = [&](const Member* member) {
        return member->name.starts_with(deployment_of(*pod)) || space.pod_at(member->host) == pod;
      };
      std::ranges::copy_if(activity.others, std::back_inserter(workers[deployment_of(*pod)]), is_in_pod);
    }
    const Json& replicas = kube::at(*group, {"spec", "worker", "replicas"});
    std::int64_t surplus =
        replicas.is_number_unsigned() ? std::ssize(workers) - replicas.get<std::int64_t>() : 0;
    if (surplus <= 0) continue;
    const auto known = earlier.find(kube::name_of(*group));
    const Instant since = in_surplus_since_[kube::name_of(*group)] =
        known == earlier.end() ? io::now() : known->second;
    if (io::now() < since + operators_turn) continue;
    for (const auto& [deployment, members] : workers) {
      if (!members.empty() || surplus-- <= 0) continue;
      calls.push_back(delete_deployment(place_.client, place_.space, deployment));
      // Its pod takes a moment to show that.
      in_surplus_since_.erase(kube::name_of(*group));
    }
    for (const auto& [deployment, members] : workers) {
      if (members.empty() || std::ranges::any_of(members, &Member::busy) || surplus-- <= 0) continue;
      for (const Member* member : members) to_evacuate.push_back(member->name);
    }
  }
  evacuate(std::move(to_evacuate));
}

}  // namespace ebb::discovery
