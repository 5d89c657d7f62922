#include "inventory.hpp"

#include <ranges>

#include "tags.hpp"

namespace ebb::ec2 {
namespace {

constexpr const char* page_size = "250";
constexpr std::size_t most_filter_values = 200;
constexpr std::size_t most_terminations = 500;
// For this long, an id that EC2 does not know is taken to be too new.
constexpr Duration longest_lag = 10min;

}  // namespace

void Inventory::take(std::vector<Instance> instances) {
  for (auto& instance : instances) {
    // An admin has taken it out of the pool.
    if (!instance.tags.empty() && instance.tags[pool_tag] != pool_tag_) {
      known_.erase(instance.id);
      continue;
    }
    Known& known = known_[instance.id];
    if (known.worker.empty()) known.worker = worker_of(instance);
    if (instance.tags.contains(version_tag)) known.version = instance.tags[version_tag];
    instance.tags.clear();
    known.heard_at = io::now();
    // A lagging list may tell of an earlier state.
    if (known.instance.state != Instance::State::terminated) known.instance = std::move(instance);
    known.was_alive = known.was_alive || known.instance.state == Instance::State::alive;
  }
}

Task<> Inventory::refresh(Instant since) {
  const io::Slots::Slot turn = co_await listing_.wait();
  if (listed_at_ >= since) co_return;
  const Instant began = io::now();
  Query query{{"MaxResults", page_size}};
  add_filter(query, fmt::format("tag:{}", pool_tag), {pool_tag_});
  // Those that have ended stay listed for an hour, and are news only at first.
  if (listed_at_ != long_ago)
    add_filter(query, "instance-state-name", {"pending", "running", "stopping", "stopped"});
  take(co_await client_.all_pages("DescribeInstances", std::move(query), read_instances));

  Names missing;
  for (const auto& [id, known] : known_) {
    if (known.exists() && known.heard_at < began) missing.push_back(id);
  }
  for (const auto ids : missing | std::views::chunk(most_filter_values)) {
    // Unlike the parameter, the filter does not fail for one id that is unknown.
    query = {{"MaxResults", page_size}};
    add_filter(query, "instance-id", Names(ids.begin(), ids.end()));
    take(co_await client_.all_pages("DescribeInstances", std::move(query), read_instances));
  }
  std::erase_if(known_, [&](const auto& entry) { return entry.second.heard_at + longest_lag < began; });
  listed_at_ = began;
}

Task<> Inventory::read_warnings() {
  const auto is_at_risk = [](const Known& known) {
    return known.exists() && !known.instance.product.empty();
  };
  if (std::ranges::none_of(known_ | std::views::values, is_at_risk)) co_return;
  Query query{{"MaxResults", "1000"}};
  add_filter(query, "status-code", {"marked-for-*"});
  const auto warnings =
      co_await client_.all_pages("DescribeSpotInstanceRequests", std::move(query), read_spot_warnings);
  for (const auto& warning : warnings) {
    if (const auto found = known_.find(warning.instance); found != known_.end())
      found->second.warned_at = warning.given_at;
  }
}

Task<std::map<std::string, std::string>> Inventory::terminate(Names ids) {
  std::map<std::string, std::string> refusals;
  auto parts = ids | std::views::chunk(most_terminations) | std::ranges::to<std::vector<Names>>();
  while (!parts.empty()) {
    const Names part = std::move(parts.back());
    parts.pop_back();
    Query query;
    add_list(query, "InstanceId", part);
    try {
      const Names ended = read_terminated(co_await client_.call("TerminateInstances", std::move(query)));
      for (const auto& id : part) {
        if (!contains(ended, id))
          refusals[id] = "EC2's reply leaves it out";
        else if (known_.contains(id))
          known_[id].is_stopped = true;
      }
    } catch (const Refusal& refusal) {
      // One id that is protected, no longer ours, or too new, fails the whole request.
      const bool may_blame_one =
          contains(Names{"OperationNotPermitted", "UnauthorizedOperation"}, refusal.code) ||
          refusal.code.starts_with("InvalidInstanceID");
      if (!may_blame_one) throw;
      if (part.size() == 1)
        refusals[part.front()] = refusal.what();
      else
        parts.append_range(part | std::views::chunk((part.size() + 1) / 2) |
                           std::ranges::to<std::vector<Names>>());
    }
  }
  co_return refusals;
}

void Inventory::retire(const Names& workers) {
  const std::set names(workers.begin(), workers.end());
  for (auto& [id, known] : known_)
    known.is_past = known.is_past || (!known.exists() && names.contains(known.worker));
}

void Inventory::add_launched(Instance instance, const std::string& worker, const std::string& version) {
  instance.tags.clear();
  const auto known = known_.try_emplace(instance.id, Known{instance, worker, version, io::now()}).first;
  known->second.was_alive = known->second.is_answered = true;
}

std::map<std::string, const Inventory::Known*> Inventory::current() const {
  const auto rank = [](const Known& known) {
    return std::tuple(known.exists(), known.instance.state == Instance::State::alive, known.is_answered,
                      known.instance.launched_at);
  };
  std::map<std::string, const Known*> by_worker;
  for (const auto& [id, known] : known_) {
    if (known.worker.empty() || known.is_past) continue;
    const Known*& best = by_worker[known.worker];
    if (best == nullptr || rank(known) > rank(*best)) best = &known;
  }
  std::erase_if(by_worker, [](const auto& entry) { return entry.second->is_stopped; });
  return by_worker;
}

std::map<std::string, std::string> Inventory::workers_by_id(const Names& workers) const {
  const std::set names(workers.begin(), workers.end());
  std::map<std::string, std::string> found;
  for (const auto& [id, known] : known_) {
    if (known.exists() && names.contains(known.worker)) found[id] = known.worker;
  }
  return found;
}

Names Inventory::strays() const {
  const auto by_worker = current();
  Names ids;
  for (const auto& [id, known] : known_) {
    const auto best = by_worker.find(known.worker);
    if (known.exists() && best != by_worker.end() && best->second != &known && best->second->is_answered &&
        known.instance.launched_at < best->second->instance.launched_at)
      ids.push_back(id);
  }
  return ids;
}

}  // namespace ebb::ec2
