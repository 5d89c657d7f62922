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

// A server cannot be connected to, or gives no answer. Any other Failure is a wrong answer, or a fault of
// ours.
class Silence : public Failure {
 public:
  using Failure::Failure;
};

}  // namespace ebb
