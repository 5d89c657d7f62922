#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ebb {

// The policy's entry for a pool. A discovered one is called ENTRY/NAMESPACE/SERVICE.
inline std::string_view entry_of(std::string_view pool) { return pool.substr(0, pool.find('/')); }

// Makes and recognises worker names, OWNER-POOL-SHAPE-ID, which are valid DNS labels. The id ends in a
// digest of owner and pool, so a name alone proves whose a worker is, however it splits at its dashes.
class Naming {
 public:
  Naming(std::string_view owner, std::string_view pool);

  [[nodiscard]] std::string make(std::string_view shape, std::uint64_t seed) const;
  // For a scheduler that must know names ahead. These begin with the digest, so that they form a range.
  [[nodiscard]] std::string numbered(std::string_view shape, std::string_view version, int number) const;
  static constexpr int highest_number = 9999;
  // Whether it is a name of ours that no other worker has had, or will have.
  [[nodiscard]] bool is_used_once(std::string_view name) const { return owns(name) && name.ends_with(seal_); }
  [[nodiscard]] bool owns(std::string_view name) const;
  // Whether the name is of a pool called like ours, under another owner.
  [[nodiscard]] bool is_rival(std::string_view name) const;
  // The slug of the shape in a name that we own.
  [[nodiscard]] std::string_view shape_in(std::string_view name) const;

  static std::string_view id_in(std::string_view name);
  // What a name keeps of an owner, pool or shape.
  static std::string slug(std::string_view text);

 private:
  std::string prefix_;
  std::string pool_seal_;
  std::string seal_;
};

}  // namespace ebb
