#include "ebb/policy/policy.hpp"

#include <algorithm>

namespace ebb::policy {

void Cleanup::set_idle(std::optional<Duration> limit) {
  idle = limit;
  if (connected_follows_idle) connected = limit ? std::optional(*limit * 4) : std::nullopt;
  // A client never shortens a cluster's life.
  else if (connected && limit)
    connected = std::max(*connected, *limit);
}

const Spend* Budget::of(const Payer& payer) const {
  auto found = payers.find(payer);
  if (found == payers.end()) found = payers.find({payer.kind, "*"});
  return found == payers.end() ? nullptr : &found->second;
}

bool Policy::limits_payers() const {
  const auto has_payers = [](const std::optional<Budget>& each) { return each && !each->payers.empty(); };
  return has_payers(budget) || std::ranges::any_of(pools, has_payers, &Pool::budget);
}

const Shape* Pool::find_shape(std::string_view shape) const {
  const auto found = std::ranges::find(shapes, shape, &Shape::name);
  return found == shapes.end() ? nullptr : &*found;
}

const Shape& Pool::shape_or_defaults(std::string_view shape) const {
  const Shape* found = find_shape(shape);
  return found != nullptr ? *found : defaults;
}

}  // namespace ebb::policy
