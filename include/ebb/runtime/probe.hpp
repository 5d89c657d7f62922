#pragma once

#include <memory>

#include "ebb/engine/effects.hpp"
#include "ebb/runtime/lease_store.hpp"
#include "ebb/runtime/pacer.hpp"

namespace ebb::runtime {

using Question = engine::effect::Read;

struct Admission {
  std::string name;
  std::string address;  // empty unless its start gave one
};

// The scheduler's side of a pool. Calls may overlap, may be repeated, and throw if they fail.
class Probe : public LeaseStore {
 public:
  // A cheap check: whether observe() may now answer otherwise than it last did.
  virtual Task<bool> changed() = 0;
  // A whole answer, or none. The caller fills in its times.
  virtual Task<Observation> observe(Question question) = 0;
  // Keeps new work off the workers, without harm to the work that they have. Where a drain removes workers,
  // it is called again until they have left. Returns those that must stay.
  virtual Task<DrainRefusals> drain(Names workers) = 0;
  virtual Task<Findings> check() = 0;

  // Only a scheduler with gates needs these.
  virtual Task<> reserve(Names /*about_to_start*/) { co_return; }
  virtual Task<> admit(std::vector<Admission> /*workers*/) { co_return; }
  virtual Task<> forget(Names /*gone*/) { co_return; }
  // Carries out a verb of upkeep. Returns the nodes whose jobs could not be sent back to the queue.
  virtual Task<Names> keep_up(Verb /*verb*/, Names /*nodes*/) { co_return Names(); }

  // An empty remark takes the old one away.
  virtual Task<> remark(Names /*jobs*/, std::vector<Remark> /*one_for_each*/) { co_return; }

  // The longest time between full reads, for changes that the cheap check misses.
  [[nodiscard]] virtual Duration read_every() const = 0;
  Pacer& pacer() { return pacer_; }

 private:
  Pacer pacer_;
};

// Deletes a pool's cluster. Calls throw if they fail.
class Remover {
 public:
  virtual ~Remover() = default;

  // Does all that can be done ahead, so that little time passes between the last read and remove().
  virtual Task<> prepare_removal() = 0;
  virtual Task<> remove(std::string cause) = 0;
  virtual void warn_owner(const engine::effect::WarnOwner& warning) = 0;
};

// A `probe` section, read, which can make its probe.
struct ProbeRecipe : policy::ProbeSettings {
  std::shared_ptr<Remover> remover;  // without one, a clean-up runs `cleanup.command`

  [[nodiscard]] virtual std::shared_ptr<Probe> make(const Context& context,
                                                    std::shared_ptr<const policy::Pool> pool) const = 0;
};

inline std::shared_ptr<Probe> make_probe(const Context& context,
                                         const std::shared_ptr<const policy::Pool>& pool) {
  return dynamic_cast<const ProbeRecipe&>(*pool->probe).make(context, pool);
}

}  // namespace ebb::runtime
