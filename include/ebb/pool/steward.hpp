#pragma once

#include <memory>

#include "ebb/policy/policy.hpp"
#include "ebb/pool/context.hpp"

namespace ebb::pool {

// Acts on a pool's cluster as a whole. Calls throw if they fail.
class Steward {
 public:
  virtual ~Steward() = default;

  // Does all that can be done ahead, so that little time passes between the last read and remove().
  virtual Task<> prepare_removal() { co_return; }
  virtual Task<> remove(std::shared_ptr<const policy::Pool> pool, std::string cause) = 0;
  // Tells the cluster's owner, where there is a way.
  virtual void warn_of_removal(const std::string& /*message*/) {}
  // How many more workers a limit allows that the pool shares with others.
  [[nodiscard]] virtual int room() const { return unbounded; }
};

// For a scheduler given by its address: it runs `cleanup.command`, if there is one.
std::shared_ptr<Steward> make_command_steward(std::string owner);

}  // namespace ebb::pool
