#include "ebb/model/usage.hpp"

#include <array>

namespace ebb {

std::string_view name_of(Use use) {
  constexpr std::array names{"busy", "holding", "stuck", "connected", "empty"};
  return names.at(static_cast<std::size_t>(use));
}

}  // namespace ebb
