#include "ebb/scalers/secrets.hpp"

#include <algorithm>
#include <array>

#include "ebb/io/journal.hpp"

namespace ebb::scalers {

void guard_secrets(const policy::Variables& variables) {
  constexpr std::array signs{"secret", "token", "pass", "key", "credential", "auth", "jwt"};
  for (const auto& [name, value] : variables) {
    const std::string lowered = lower(name);
    if (std::ranges::any_of(signs, [&](const char* sign) { return contains(lowered, sign); }))
      io::add_secret(value);
  }
}

}  // namespace ebb::scalers
