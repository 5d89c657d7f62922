#pragma once

#include <memory>

#include "ebb/model/worker.hpp"
#include "ebb/policy/command_line.hpp"
#include "ebb/policy/policy.hpp"
#include "ebb/runtime/context.hpp"

namespace ebb::runtime {

// Workers of one shape.
struct Batch {
  Names names;
  std::shared_ptr<const policy::Shape> shape;
  Resources size;                 // the scheduler's figures, where the policy gives none
  std::string scheduler;          // the address that workers dial
  std::vector<Names> together{};  // for each job of several nodes, all of those, also outside this batch
};

struct WorkerSize {
  Resources resources;
  int gpus = 0;
};

// From a stop that has ended all but some of its workers.
class PartlyStopped : public Failure {
 public:
  PartlyStopped(Names those_left, std::string_view why) : Failure("{}", why), left(std::move(those_left)) {}

  Names left;
};

// The provider's side of a pool. Calls throw if they fail. Those about one worker come one after
// another, and no more than `at_once` of the others overlap.
class Scaler {
 public:
  virtual ~Scaler() = default;

  // Each returns one result for each name, in their order.
  virtual Task<std::vector<StartResult>> start(Batch batch) = 0;
  // Learns what became of a start that an earlier daemon asked for. It starts nothing.
  virtual Task<std::vector<StartResult>> resume_start(Batch batch) = 0;
  // Has a start that is under way return soon, as these workers are about to be stopped.
  virtual Task<> abandon_start(Names /*workers*/) { co_return; }
  // Only where the settings say that it checks readiness. Returns why the one worker is not ready, or
  // nothing.
  virtual Task<std::string> check_ready(Batch /*batch*/, std::string /*address*/, Duration /*timeout*/) {
    co_return "";
  }
  // Returns once they are gone, also if they never existed.
  virtual Task<> stop(Batch batch) = 0;
  // Changes nothing. Names that are not ours may be among them.
  virtual Task<std::vector<Listed>> list() = 0;
  // Whether the provider says in so many words that a worker which a list left out no longer exists.
  virtual Task<bool> has_ended(std::string /*omitted*/) { co_return false; }
  // As of its latest list, also those of workers that are gone, whose prices may come late.
  [[nodiscard]] virtual std::vector<Tariff> tariffs() const { return {}; }
  // Only where the settings say that it knows sizes.
  virtual Task<WorkerSize> size() { co_return WorkerSize(); }
  // Repairs what its latest list has called unprotected.
  virtual Task<> protect() { co_return; }
  virtual Task<Findings> check(std::vector<Batch> samples) = 0;

  // The most names in one call.
  [[nodiscard]] virtual std::size_t batch_size(Verb /*verb*/) const { return 1; }
};

// A `scaler` section, read, which can make its scaler.
struct ScalerRecipe : policy::ScalerSettings {
  [[nodiscard]] virtual std::shared_ptr<Scaler> make(const Context& context) const = 0;
  // For `ebb release`: undoes what would outlast the daemon and hinder others.
  [[nodiscard]] virtual Task<> release(Context /*context*/) const { co_return; }
  // For version(): a digest of all that a worker is made from.
  static std::string version_of(std::string recipe, const policy::Variables& env, const policy::Shape& shape);
};

inline std::shared_ptr<Scaler> make_scaler(const Context& context, const policy::ScalerSettings& settings) {
  return dynamic_cast<const ScalerRecipe&>(settings).make(context);
}

// The pool, with what its shapes leave to their scalers filled in. Throws Failure.
Task<std::shared_ptr<const policy::Pool>> with_sizes(Context context,
                                                     std::shared_ptr<const policy::Pool> pool);
// For Scaler::check(): one worker of each shape that the scaler starts.
std::vector<Batch> samples(const Context& context, const std::shared_ptr<const policy::Pool>& pool,
                           std::size_t scaler);
// The values of the placeholders. With several names, {name} is the first.
policy::Variables placeholders(const Context& context, const Batch& batch);
// The same values as EBB_NAME and so on, after the policy's own `env`.
policy::Variables environment(const policy::Variables& placeholders, const policy::Variables& env);
std::vector<StartResult> same_result(const Names& names, StartResult::Outcome outcome,
                                     const std::string& problem = {});

}  // namespace ebb::runtime
