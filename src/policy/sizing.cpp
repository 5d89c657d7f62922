#include "ebb/policy/sizing.hpp"

#include <algorithm>
#include <tuple>

namespace ebb::policy {
namespace {

double factor_of(const Shape& shape, const AskedSize& size) {
  const auto ratio = [](auto asked, auto usual) {
    return usual > 0 ? static_cast<double>(asked.value_or(usual)) / static_cast<double>(usual) : 0;
  };
  return std::max({ratio(size.millicores, shape.size.millicores), ratio(size.memory, shape.size.memory),
                   ratio(size.gpus, shape.gpus)});
}

}  // namespace

AskedSize largest_size(const Pool& entry) {
  std::int64_t millicores = 0;
  std::int64_t memory = 0;
  int gpus = 0;
  for (const auto& shape : entry.shapes) {
    millicores = std::max(millicores, shape.size.millicores);
    memory = std::max(memory, shape.size.memory);
    gpus = std::max(gpus, shape.gpus);
  }
  // Shapes without `memory` set no limit to it.
  return {entry.allow.millicores.value_or(millicores),
          entry.allow.memory || memory == 0 ? entry.allow.memory : memory, entry.allow.gpus.value_or(gpus)};
}

AskedSize overlaid(const AskedSize& under, const AskedSize& over) {
  return {over.millicores ? over.millicores : under.millicores, over.memory ? over.memory : under.memory,
          over.gpus ? over.gpus : under.gpus};
}

AskedSize within(const AskedSize& size, const AskedSize& largest) {
  const auto cut = [](const auto& asked, const auto& most) { return most && asked > most ? most : asked; };
  return {cut(size.millicores, largest.millicores), cut(size.memory, largest.memory),
          cut(size.gpus, largest.gpus)};
}

Shape resized(Shape shape, const AskedSize& size) {
  shape.priced_as = shape.name;
  shape.price_factor = factor_of(shape, size);
  shape.size.millicores = size.millicores.value_or(shape.size.millicores);
  shape.size.memory = size.memory.value_or(shape.size.memory);
  shape.gpus = size.gpus.value_or(shape.gpus);
  return shape;
}

const Shape& nearest_shape(const Pool& entry, const AskedSize& size) {
  return *std::ranges::min_element(entry.shapes, {}, [&](const Shape& shape) {
    const double factor = factor_of(shape, size);
    return std::tuple((shape.gpus > 0) != (size.gpus > 0), factor > 1, factor > 1 ? factor : -factor,
                      shape.size.millicores);
  });
}

}  // namespace ebb::policy
