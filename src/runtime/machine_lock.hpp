#pragma once

#include "ebb/io/descriptor.hpp"

namespace ebb::runtime {

// Held by one daemon of this machine at a time, until it ends. It is an abstract socket, so it needs no file
// that all of them may write.
class MachineLock {
 public:
  explicit MachineLock(const std::string& subject);

  // Returns who else holds it, as "host:pid", or else takes it. `on_release` is called when that one lets go.
  std::string take(const std::function<void()>& on_release);
  // The same for all who would contend for it, across restarts of the machine. Empty unless it is held.
  [[nodiscard]] std::string place() const { return listener_ ? place_ : ""; }
  [[nodiscard]] const std::string& subject() const { return subject_; }

 private:
  std::string subject_;
  std::string place_;
  io::Descriptor listener_;
  std::weak_ptr<io::Descriptor> holder_;
};

}  // namespace ebb::runtime
