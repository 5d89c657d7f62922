#pragma once

#include "ebb/runtime/context.hpp"

namespace ebb::runtime {

// Keeps one short line of text for an owner and a pool, where the daemons of other machines can see it too.
// Calls throw if they fail.
class LeaseStore {
 public:
  virtual ~LeaseStore() = default;

  // Empty if there is none.
  virtual Task<std::string> read_lease() = 0;
  virtual Task<> write_lease(std::string text) = 0;
};

}  // namespace ebb::runtime
