#pragma once

#include <filesystem>

#include "ebb/io/descriptor.hpp"

namespace ebb::daemon {

// The state directory, held by one daemon at a time.
class StateDir {
 public:
  // Creates it if need be. Throws Failure if another daemon holds it.
  explicit StateDir(std::filesystem::path path);

  // Whether the path still leads to the directory that is held.
  [[nodiscard]] bool intact() const;

 private:
  std::filesystem::path path_;
  io::Descriptor lock_;
};

// The name that a daemon takes when its policy gives none and it has no state yet. Throws Failure in a pod.
std::string default_owner();
// Under which the store keeps the name of its daemon.
inline constexpr const char* owner_key = "owner";

}  // namespace ebb::daemon
