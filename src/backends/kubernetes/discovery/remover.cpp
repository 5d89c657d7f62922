#include "remover.hpp"

#include <cctz/time_zone.h>

#include "ebb/io/journal.hpp"

namespace ebb::discovery {
namespace {

constexpr int most_owners = 10;

Task<> post_event(std::shared_ptr<kube::Client> client, std::string pool, std::string space, Json event) {
  try {
    co_await client->create(kube::events.path(space), std::move(event));
  } catch (const std::exception& error) {
    io::log(pool, {Level::warning, "event_failed", fmt::format("cannot post an Event: {}", error.what())});
  }
}

}  // namespace

void ClusterRemover::update(const ClusterObjects& objects) {
  roots_.clear();
  if (objects.service == nullptr) return;
  if (objects.dask_cluster != nullptr) {
    subject_ = roots_.emplace_back(
        reference_to(*objects.dask_cluster, dask_clusters.group_version.c_str(), "DaskCluster"));
    return;
  }
  if (objects.gateway_cluster != nullptr) {
    subject_ = roots_.emplace_back(
        reference_to(*objects.gateway_cluster, gateway_clusters.group_version.c_str(), "DaskCluster"));
    return;
  }
  // Only the pod that was asked is known to be idle.
  if (!objects.schedulers.empty()) roots_.push_back(reference_to(*objects.schedulers.front(), "v1", "Pod"));
  subject_ = roots_.emplace_back(reference_to(*objects.service, "v1", "Service"));
}

void ClusterRemover::complain(const Complaint& complaint) {
  const std::string now = cctz::format("%Y-%m-%dT%H:%M:%SZ", io::moment().wall, cctz::utc_time_zone());
  Json event{{"metadata", {{"generateName", "ebb-"}}},
             {"involvedObject", subject_},
             {"type", "Warning"},
             {"reason", complaint.reason},
             {"message", complaint.message},
             {"source", {{"component", "ebb"}}},
             {"firstTimestamp", now},
             {"lastTimestamp", now},
             {"count", 1}};
  event["involvedObject"]["namespace"] = space_;
  io::spawn(post_event(client_, pool_, space_, std::move(event)));
}

// Empty for a kind that does not live in a namespace, which no cluster can be.
Task<std::string> ClusterRemover::path_of(Json reference) {
  kube::Resource resource{kube::text_at(reference, {"apiVersion"}), ""};
  const Json offered = co_await client_->get(resource.path(""));
  for (const auto& each : kube::list_at(offered, {"resources"})) {
    resource.plural = kube::text_at(each, {"name"});
    if (kube::at(each, {"kind"}) == reference["kind"] && kube::at(each, {"namespaced"}) == true &&
        !contains(resource.plural, "/")) {
      co_return resource.path(space_, kube::text_at(reference, {"name"}));
    }
  }
  co_return "";
}

Task<std::optional<ClusterRemover::Target>> ClusterRemover::top_owner(Json reference) {
  std::optional<Target> top;
  for (int depth = 0; depth < most_owners && reference.is_object(); ++depth) {
    const std::string kind = kube::text_at(reference, {"kind"});
    if (kind == "DaskJob") throw Failure("it belongs to a DaskJob");
    if (kind == "CronJob") break;  // that would end future runs too
    const std::string path = co_await path_of(reference);
    if (path.empty()) break;
    const auto object = co_await client_->find(path);
    if (!object || kube::uid_of(*object) != kube::text_at(reference, {"uid"})) break;
    top = Target{path, kube::uid_of(*object)};
    reference = kube::owner_of(*object);
    // A workflow that owns a DaskCluster is more than the cluster.
    if (kind == "DaskCluster" && kube::text_at(reference, {"kind"}) != "DaskJob") break;
  }
  co_return top;
}

Task<> ClusterRemover::prepare_removal() {
  targets_.clear();
  const std::vector<Json> roots = roots_;
  for (const auto& root : roots) {
    const auto top = co_await top_owner(root);
    if (top && std::ranges::find(targets_, top->uid, &Target::uid) == targets_.end())
      targets_.push_back(*top);
  }
}

Task<> ClusterRemover::remove(std::string cause) {
  const std::vector<Target> targets = std::exchange(targets_, {});
  Json subject = subject_;  // the deletion changes what a objects shows
  for (const auto& target : targets) co_await client_->remove(target.path, target.uid);
  subject_ = std::move(subject);
  complain({"CleanedUp", "ebb deleted the cluster: it had been " + cause});
}

}  // namespace ebb::discovery
