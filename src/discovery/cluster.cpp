#include "cluster.hpp"

namespace ebb::discovery {
namespace {

// A client that reconnects should not make the labels flap.
constexpr Duration protection_lingers = 3s;
constexpr Duration evacuate_every = 10s;

}  // namespace

Cluster::Cluster(pool::Site site, const std::string& name, const Place& place, std::function<int()> room)
    : site_(std::move(site)),
      name_(name),
      place_(place),
      link_(std::make_shared<Link>(place.client, place.scope, place.space, place.service)),
      steward_(std::make_shared<ClusterSteward>(place.client, name, place.space, std::move(room))) {}

Cluster::~Cluster() {
  if (pool_) pool_->close();
}

void Cluster::update(const std::shared_ptr<const policy::Pool>& entry, const Sighting& sighting,
                     bool matches) {
  link_->update(sighting);
  steward_->update(sighting);
  std::string inputs = policy_inputs(sighting, *link_);
  // What is left of a cluster that is being deleted says nothing of how its workers should be.
  if (!pool_ || (matches && (entry != entry_ || inputs != inputs_))) {
    entry_ = entry;
    inputs_ = std::move(inputs);
    ClusterPolicy made = cluster_policy(*entry, name_, place_.space, sighting, link_);
    if (!pool_) (pool_ = std::make_shared<pool::Pool>(site_, made.pool, steward_))->open();
    pool_->set_policy(made.pool);
    may_start_workers_ = made.may_start_workers;

    std::vector<Notice> notices;
    for (const auto& complaint : made.complaints) {
      notices.push_back({complaint.message, complaint.message});
      const bool is_new =
          std::ranges::find(complaints_, complaint.message, &Complaint::message) == complaints_.end();
      if (is_new && matches && !site_.dry_run) steward_->complain(complaint);
    }
    pool_->set_notices(std::move(notices));
    complaints_ = std::move(made.complaints);
  }
  pool_->set_retiring(!matches);
  pool_->set_sidelined(!may_start_workers_);
}

void Cluster::add_pods_in_use(const Space& space, const Sighting& sighting,
                              const kube::Protection& protection, std::set<std::string>& pods) {
  const plan::Fleet& fleet = pool_->fleet();
  const UsageTimers& timers = fleet.usage().timers();
  const bool in_use = timers.use != Use::empty || timers.unchanged_for < protection_lingers;
  const auto keep = [&](const Json& pod) {
    // While blind, what is protected stays so, unless the scheduler is down and there is nothing left to
    // lose.
    const bool alive = !sighting.schedulers.empty() && scheduler_runs(*sighting.schedulers[0]);
    if (fleet.blind() ? protection.has_touched(pod) && alive : in_use) pods.insert(kube::name_of(pod));
  };
  for (const Json* pod : sighting.schedulers) keep(*pod);

  std::map<const Json*, std::vector<const Member*>> workers;
  if (sighting.dask_cluster != nullptr) {
    for (const Json* pod :
         space.pods_labelled("dask.org/cluster-name", kube::name_of(*sighting.dask_cluster))) {
      if (kube::label(*pod, "dask.org/component") == "worker") workers.try_emplace(pod);
    }
  }
  for (const Member* member : fleet.others()) {
    if (const Json* pod = space.pod_at(member->host)) workers[pod].push_back(member);
  }
  Names to_evacuate;
  for (const auto& [pod, members] : workers) {
    const bool busy = std::ranges::any_of(members, &Member::busy);
    const bool has_work = busy || std::ranges::any_of(members, &Member::holds_results);
    const bool must_move = !fleet.blind() && protection.is_cordoned(*pod);
    if (has_work || !must_move) keep(*pod);
    if (!must_move || !has_work || busy) continue;
    for (const Member* member : members) to_evacuate.push_back(member->name);
  }
  if (to_evacuate.empty() || io::now() < evacuated_at_ + evacuate_every) return;
  evacuated_at_ = io::now();
  pool_->evacuate(std::move(to_evacuate));
}

}  // namespace ebb::discovery
