#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ebb {

// Someone who is charged for work, and may have a budget.
struct Payer {
  enum class Kind : std::uint8_t { account, user, space };
  Kind kind = Kind::user;
  std::string name;

  auto operator<=>(const Payer&) const = default;
};

std::string_view name_of(Payer::Kind kind);

// Whose some work is. Each part is empty where it is not known.
struct Submitter {
  std::string user{};
  std::string account{};
  std::string space{};  // a namespace

  [[nodiscard]] std::vector<Payer> payers() const;
};

}  // namespace ebb
