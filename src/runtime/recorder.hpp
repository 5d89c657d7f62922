#pragma once

#include "ebb/io/journal.hpp"
#include "ebb/io/waiting.hpp"
#include "ebb/runtime/runtime.hpp"

namespace ebb::runtime {

// Commits the store's queue on another thread, so that a slow disk holds up only what must be stored first.
class Recorder {
 public:
  Recorder(Runtime& runtime, std::shared_ptr<store::Store> store)
      : runtime_(runtime), store_(std::move(store)) {}

  // Not while the store fails; then only retry() does.
  void commit_soon();
  void retry();
  Task<> committed(Instant deadline);
  [[nodiscard]] const io::LoggedFault& fault() const { return fault_; }

 private:
  Task<> commit();

  Runtime& runtime_;
  std::shared_ptr<store::Store> store_;
  std::uint64_t begun_ = 0;
  std::uint64_t ended_ = 0;
  io::Condition has_ended_;
  io::LoggedFault fault_{"", "store_failed"};
};

}  // namespace ebb::runtime
