#include "ebb/model/resources.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "ebb/model/text.hpp"
#include "ebb/model/units.hpp"

namespace ebb {

double Resources::amount(std::string_view name) const {
  const auto found = named.find(name);
  return found == named.end() ? 0 : found->second;
}

int Resources::times(const Resources& piece) const {
  if (piece.millicores > millicores || piece.memory > memory) return 0;
  std::int64_t count = unbounded;
  if (piece.millicores > 0) count = std::min(count, millicores / piece.millicores);
  if (piece.memory > 0) count = std::min(count, memory / piece.memory);
  for (const auto& [name, needed] : piece.named) {
    if (needed <= 0) continue;
    const double fits = std::floor((amount(name) / needed) + 1e-9);
    count = static_cast<std::int64_t>(std::clamp(fits, 0.0, static_cast<double>(count)));
  }
  return static_cast<int>(count);
}

double Resources::share_of(const Resources& whole) const {
  const auto fraction = [](auto part, auto all) {
    return all > 0 ? static_cast<double>(part) / static_cast<double>(all) : 0.0;
  };
  double share = std::max(fraction(millicores, whole.millicores), fraction(memory, whole.memory));
  for (const auto& [name, held] : named) share = std::max(share, fraction(held, whole.amount(name)));
  return share;
}

void Resources::add(const Resources& piece, int count) {
  millicores += piece.millicores * count;
  memory += piece.memory * count;
  for (const auto& [name, held] : piece.named) named[name] += held * count;
}

std::string describe(const Resources& resources) {
  Names parts{format_cores(resources.millicores) + (resources.millicores == one_core ? " core" : " cores")};
  if (resources.memory > 0) parts.push_back(format_size(resources.memory));
  for (const auto& [name, held] : resources.named) parts.push_back(fmt::format("{} {}", held, name));
  return join(parts, ", ");
}

}  // namespace ebb
