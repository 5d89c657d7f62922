#pragma once

#include <string>
#include <string_view>

#include "ebb/io/async.hpp"

namespace ebb::io {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

// Returns a system call's result, or throws Failure with `what` and the system's reason.
int checked(int result, std::string_view what);

// Each returns whether that came about before the deadline.
Task<bool> readable(int descriptor, Instant deadline);
Task<bool> writable(int descriptor, Instant deadline);

}  // namespace ebb::io
