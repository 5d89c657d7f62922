#include "ebb/runtime/secrets.hpp"

#include <algorithm>
#include <array>

#include "ebb/io/journal.hpp"

namespace ebb::runtime {

void guard_secrets(const policy::Variables& variables) {
  constexpr std::array signs{"secret", "token", "pass", "key", "credential", "auth", "jwt"};
  for (const auto& [name, value] : variables) {
    const std::string lowered = lower(name);
    if (std::ranges::any_of(signs, [&](const char* sign) { return contains(lowered, sign); }))
      io::add_secret(value);
  }
}

void guard_secrets(const policy::SecretFiles& files) {
  for (const auto& [name, file] : files) {
    try {
      read_secret(file);
    } catch (const Failure&) {
      continue;  // the first command that needs it says so
    }
  }
}

std::string read_secret(const std::filesystem::path& file) {
  constexpr std::size_t largest = 64 << 10;  // Linux allows a variable twice that
  const std::string text = policy::read_file(file, largest);
  const std::string_view value = trim(without_bom(text));
  if (value.empty() || text.size() > largest || value.contains('\0'))
    throw Failure("{} must hold a secret, as text of up to 64KiB", file.string());
  for (const auto line : lines(value)) io::add_secret(std::string(trim(line)));
  return std::string(value);
}

}  // namespace ebb::runtime
