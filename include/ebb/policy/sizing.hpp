#pragma once

#include <cstdint>
#include <optional>

#include "ebb/policy/policy.hpp"

// Workers of a size that a cluster asks for.
namespace ebb::policy {

// What is left out stays as the shape has it.
struct AskedSize {
  std::optional<std::int64_t> millicores{};
  std::optional<std::int64_t> memory{};
  std::optional<int> gpus{};

  explicit operator bool() const { return millicores || memory || gpus; }
  bool operator==(const AskedSize&) const = default;
};

// What `allow` says, and else the most that any shape has.
AskedSize largest_size(const Pool& entry);
// What `over` gives, and else what `under` does.
AskedSize overlaid(const AskedSize& under, const AskedSize& over);
AskedSize within(const AskedSize& size, const AskedSize& largest);
// Its price grows or shrinks with the resource that it asks most of.
Shape resized(Shape shape, const AskedSize& size);
// The smallest that holds the size, or else the largest; with GPUs only if those are asked for. The pool must
// have a shape.
const Shape& nearest_shape(const Pool& entry, const AskedSize& size);

}  // namespace ebb::policy
