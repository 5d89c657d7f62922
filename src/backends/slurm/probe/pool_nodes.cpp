#include "pool_nodes.hpp"

#include <unordered_set>

#include <fmt/core.h>

#include "ebb/policy/schedule.hpp"

namespace ebb::slurm {

PoolNodes::PoolNodes(const std::string& owner, std::shared_ptr<const policy::Pool> pool)
    : pool_(std::move(pool)), naming_(owner, pool_->name) {
  for (const auto& shape : pool_->shapes) {
    for (const auto& node : shape.nodes) shapes_[node] = &shape;
    if (!shape.nodes.empty()) continue;
    Declaration& declaration = declarations_.emplace_back();
    declaration.settings = {
        fmt::format("CPUs={}", shape.size.millicores / one_core),
        fmt::format("RealMemory={}", shape.size.memory / mebibyte),
        "Feature=" + join(shape.features.empty() ? Names{shape.name} : shape.features, ","), "State=CLOUD"};
    if (shape.gpus > 0) declaration.settings.push_back(fmt::format("Gres=gpu:{}", shape.gpus));
    const std::string version = join(declaration.settings, " ");
    const int count = std::min({shape.max, policy::highest_max(*pool_), Naming::highest_number});
    for (int number = 1; number <= count; ++number)
      shapes_[declaration.names.emplace_back(naming_.numbered(shape.name, version, number))] = &shape;
  }
}

PoolNodes::Place PoolNodes::place_of(const std::string& node) const {
  if (const auto found = shapes_.find(node); found != shapes_.end()) return {found->second};
  if (!is_dynamic(node)) return {};
  const auto shape = std::ranges::find(pool_->shapes, naming_.shape_in(node),
                                       [](const policy::Shape& each) { return Naming::slug(each.name); });
  return {shape == pool_->shapes.end() ? nullptr : &*shape, true};
}

Names PoolNodes::missing_from(const std::vector<Node>& present) const {
  std::unordered_set<std::string_view> names;
  for (const auto& node : present) {
    if (node.state != "FUTURE") names.insert(node.name);
  }
  Names missing;
  for (const auto& shape : pool_->shapes)
    std::ranges::copy_if(shape.nodes, std::back_inserter(missing),
                         [&](const auto& name) { return !names.contains(name); });
  return missing;
}

}  // namespace ebb::slurm
