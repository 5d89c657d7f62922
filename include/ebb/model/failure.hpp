#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/core.h>

namespace ebb {

// Something outside ebb went wrong. The message is written for the admin who will read it.
class Failure : public std::runtime_error {
 public:
  template <class... Args>
  explicit Failure(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace ebb
