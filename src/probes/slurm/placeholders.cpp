#include "placeholders.hpp"

#include <unordered_set>

#include <fmt/core.h>

#include "ebb/policy/schedule.hpp"

namespace ebb::probes::slurm {
namespace {

constexpr int most_for_a_shape = 10'000;

}  // namespace

Placeholders::Placeholders(const std::string& owner, const policy::Pool& pool)
    : prefix_(fmt::format("ebb-future-{}-", digest(owner + "/" + pool.name, 5))) {
  for (const auto& shape : pool.shapes) {
    if (!shape.nodes.empty()) continue;
    Names settings{fmt::format("CPUs={}", shape.size.millicores / one_core),
                   fmt::format("RealMemory={}", shape.size.memory / mebibyte),
                   "Feature=" + join(shape.features.empty() ? Names{shape.name} : shape.features, ","),
                   "State=FUTURE"};
    if (shape.gpus > 0) settings.push_back(fmt::format("Gres=gpu:{}", shape.gpus));
    groups_.push_back({shape.name, fmt::format("{}{}x", prefix_, digest(shape.name + join(settings, " "), 5)),
                       std::min({shape.max, policy::highest_max(pool), most_for_a_shape}),
                       std::move(settings)});
  }
}

std::string Placeholders::shape_of(const Node& node) const {
  for (const auto& group : groups_) {
    if (node.name.starts_with(group.stem) && to_integer(node.name.substr(group.stem.size())) <= group.count)
      return group.shape;
  }
  return {};
}

std::int64_t Placeholders::count() const {
  std::int64_t count = 0;
  for (const auto& group : groups_) count += group.count;
  return count;
}

Task<bool> Placeholders::reconcile(std::shared_ptr<Controller> controller,
                                   const std::vector<Node>* nodes) const {
  std::unordered_set<std::string_view> present;
  Names outdated;
  for (const auto& node : *nodes) {
    if (!node.name.starts_with(prefix_) || node.state != "FUTURE") continue;
    if (shape_of(node).empty()) outdated.push_back(node.name);
    present.insert(node.name);
  }
  // New ones first, so that Slurm never finds a waiting job impossible in between.
  bool changed = !outdated.empty();
  for (const auto& group : groups_) {
    Names missing;
    for (int number = 1; number <= group.count; ++number) {
      if (auto name = group.stem + std::to_string(number); !present.contains(name))
        missing.push_back(std::move(name));
    }
    if (missing.empty()) continue;
    changed = true;
    co_await controller->create(std::move(missing), group.settings);
  }
  co_await controller->remove(std::move(outdated));
  co_return changed;
}

}  // namespace ebb::probes::slurm
