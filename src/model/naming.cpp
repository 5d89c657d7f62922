#include "ebb/model/naming.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "ebb/model/text.hpp"

namespace ebb {
namespace {

constexpr std::size_t slug_length = 16;
constexpr std::size_t random_length = 6;
constexpr std::size_t pool_seal_length = 2;
constexpr std::size_t owner_seal_length = 4;
constexpr std::size_t id_length = random_length + pool_seal_length + owner_seal_length;

}  // namespace

Naming::Naming(std::string_view owner, std::string_view pool)
    : prefix_(fmt::format("{}-{}-", slug(owner), slug(pool))),
      pool_seal_(digest(pool, pool_seal_length)),
      seal_(pool_seal_ + digest(fmt::format("{}/{}", owner, pool), owner_seal_length)) {}

std::string Naming::make(std::string_view shape, std::uint64_t seed) const {
  return fmt::format("{}{}-{}{}", prefix_, slug(shape), digest(std::to_string(seed), random_length), seal_);
}

std::string Naming::numbered(std::string_view shape, std::string_view version, int number) const {
  std::string letters = digest(version, 2);
  if (is_digits(letters.substr(1))) letters[1] = static_cast<char>(letters[1] - '0' + 'a');
  return fmt::format("{}{}-{}{}{:04}", prefix_, slug(shape), seal_, letters, number);
}

bool Naming::owns(std::string_view name) const {
  const bool sealed = name.ends_with(seal_) || id_in(name).starts_with(seal_);
  return name.starts_with(prefix_) && sealed && name.size() > prefix_.size() + id_length + 1 &&
         id_in(name).size() == id_length && slug(shape_in(name)) == shape_in(name) &&
         slug(id_in(name)) == id_in(name);
}

bool Naming::is_rival(std::string_view name) const {
  const auto id = id_in(name);
  return id.size() == id_length && id.substr(random_length, pool_seal_length) == pool_seal_ && !owns(name);
}

std::string_view Naming::shape_in(std::string_view name) const {
  return name.substr(prefix_.size(), name.size() - prefix_.size() - id_length - 1);
}

std::string_view Naming::id_in(std::string_view name) { return name.substr(name.rfind('-') + 1); }

std::string Naming::slug(std::string_view text) {
  std::string result = lower(text.substr(0, slug_length));
  std::ranges::replace_if(result, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  return result;
}

}  // namespace ebb
