#include "upkeep.hpp"

#include <cmath>
#include <unordered_set>

#include <fmt/core.h>

#include "ebb/model/hostlist.hpp"

namespace ebb::slurm {
namespace {

// Slurm takes the lightest node, even one that still boots over one that idles. So nodes that are up come
// first, then the cheap ones, then the small ones. No weight depends on the pool, so pools rank together.
std::string weight_of(const Node& node, bool is_up, double price) {
  constexpr std::int64_t not_up = 2'000'000;
  const double cores = static_cast<double>(node.size.millicores) / one_core;
  const double gibibytes = static_cast<double>(node.size.memory) / (1024 * mebibyte);
  const double size = cores + (gibibytes / 8) + (8 * node.size.amount("gpu"));
  // In steps of 2%, so that a spot price does not change the weights all the time.
  const auto step = [](double amount) {
    return std::clamp<std::int64_t>(std::llround(50 * std::log1p(amount)), 0, 999);
  };
  return std::to_string(1 + (is_up ? 0 : not_up) + (1000 * step(1000 * price)) + step(size));
}

bool is_removable(const Node& node, const Marks& marks) {
  // No job can be given a node between this read and its deletion without making that fail.
  const Power power = marks.read(node).power;
  return (power == Power::off || power == Power::unsettled) && !marks.on(node) && !node.has("RESERVED") &&
         !node.has("MAINTENANCE") && !node.has("MAINT");
}

}  // namespace

Names removable_nodes(const std::vector<Node>& nodes, const PoolNodes& pool, const Marks& marks) {
  Names names;
  for (const auto& node : nodes) {
    if (pool.is_dynamic(node.name) && is_removable(node, marks)) names.push_back(node.name);
  }
  return names;
}

Repairs find_repairs(const Snapshot& snapshot, const PoolNodes& pool, const Marks& marks,
                     const std::vector<double>& prices) {
  Repairs repairs;
  std::unordered_set<std::string_view> present;
  for (const auto& node : snapshot.nodes) {
    present.insert(node.name);
    const auto [shape, outdated] = pool.place_of(node.name);
    if (outdated && is_removable(node, marks)) repairs.to_delete.push_back(node.name);
    if (shape == nullptr || outdated || node.state == "FUTURE" || marks.is_rival(node)) continue;
    NodeUpdate update;
    // Slurm takes weights and addresses from slurm.conf again whenever it rereads that.
    const auto index = static_cast<std::size_t>(shape - pool.policy().shapes.data());
    const bool is_up = !is_booting(node) && !is_powered_down(node) && !node.has("POWER_DOWN");
    const std::string weight = index < prices.size() ? weight_of(node, is_up, prices[index]) : node.weight;
    if (weight != node.weight) update.weight = weight;
    const std::string address = marks.on(node).value_or(Mark()).address;
    if (!address.empty() && address != node.address && !is_powered_down(node)) update.address = address;
    if (update.weight || update.address) repairs.updates[update].push_back(node.name);
  }
  for (auto declaration : pool.declarations()) {
    std::erase_if(declaration.names, [&](const std::string& name) { return present.contains(name); });
    if (!declaration.names.empty()) repairs.to_create.push_back(std::move(declaration));
  }
  return repairs;
}

Task<> make_repairs(std::shared_ptr<Controller> controller, Repairs repairs) {
  // Heaviest first, so that a dear node is never lighter than a cheap one in between.
  std::vector<std::pair<NodeUpdate, Names>> updates(repairs.updates.begin(), repairs.updates.end());
  std::ranges::sort(updates, std::greater{},
                    [](const auto& update) { return to_integer(update.first.weight.value_or("0")); });
  for (const auto& update : updates) co_await controller->update(update.second, update.first);
  // New ones first, so that Slurm never finds a waiting job impossible in between.
  for (const auto& declaration : repairs.to_create) {
    Names arguments{"create", "NodeName=" + compress_hostlist(declaration.names)};
    arguments.insert(arguments.end(), declaration.settings.begin(), declaration.settings.end());
    co_await controller->scontrol(std::move(arguments));
  }
  Names arguments{"delete", "NodeName=" + compress_hostlist(repairs.to_delete)};
  if (!repairs.to_delete.empty()) co_await controller->scontrol(std::move(arguments));
}

Task<> close_nodes(std::shared_ptr<Controller> controller, std::string reservation, Names nodes,
                   Duration life) {
  const std::vector<Reservation> all = co_await controller->reservations();
  const bool exists = std::ranges::find(all, reservation, &Reservation::name) != all.end();
  if (nodes.empty() && !exists) co_return;
  Names arguments{"delete", "reservationname=" + reservation};
  if (!nodes.empty()) {
    arguments[0] = "update";
    arguments.push_back("nodes=" + compress_hostlist(nodes));
    arguments.push_back(fmt::format("endtime=now+{}", life / 1s));
  }
  if (!exists) {
    arguments[0] = "reservation";
    arguments.insert(arguments.begin(), "create");
    // Root always has an association, and even its jobs stay out unless they name the reservation.
    arguments.insert(arguments.end(), {"starttime=now", "users=root", "flags=ignore_jobs,overlap"});
  }
  co_await controller->scontrol(std::move(arguments));
}

Task<> shorten_closure(std::shared_ptr<Controller> controller, std::string reservation, Duration life) {
  Names arguments{"update", "reservationname=" + reservation, fmt::format("endtime=now+{}", life / 1s)};
  co_await controller->scontrol(std::move(arguments));
}

}  // namespace ebb::slurm
