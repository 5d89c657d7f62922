#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>

namespace ebb {

inline constexpr int unbounded = std::numeric_limits<int>::max();
inline constexpr std::int64_t one_core = 1000;
inline constexpr std::int64_t mebibyte = std::int64_t{1} << 20;

struct Resources {
  std::int64_t millicores = 0;
  std::int64_t memory = 0;                             // bytes
  std::map<std::string, double, std::less<>> named{};  // GPUs, other GRES, Dask resources

  [[nodiscard]] double amount(std::string_view name) const;
  // How many times `piece` fits into these; unbounded if it takes nothing.
  [[nodiscard]] int times(const Resources& piece) const;
  [[nodiscard]] bool holds(const Resources& piece) const { return times(piece) > 0; }
  // The largest fraction that these are of `whole` in any one resource.
  [[nodiscard]] double share_of(const Resources& whole) const;
  // A negative count takes away.
  void add(const Resources& piece, int count = 1);

  bool operator==(const Resources&) const = default;
};

// "2 cores, 4GiB, 1 gpu".
std::string describe(const Resources& resources);

}  // namespace ebb
