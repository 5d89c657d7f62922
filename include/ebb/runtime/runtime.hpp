#pragma once

#include <deque>

#include "ebb/engine/engine.hpp"
#include "ebb/policy/load.hpp"
#include "ebb/runtime/context.hpp"
#include "ebb/runtime/meters.hpp"
#include "ebb/store/store.hpp"

namespace ebb::runtime {

class Discovery;
class Driver;
class LedgerCount;
class PriceFeeds;
class Recorder;

// Runs the engine in the real world: its effects become calls to back ends, the store and the journal, and
// their answers become events. It must outlive the event loop.
class Runtime {
 public:
  Runtime(std::shared_ptr<store::Store> store, std::filesystem::path state_dir, const policy::Schema& schema,
          engine::Mode mode);
  ~Runtime();

  // `leftovers` have left the policy, and may still hold something.
  void configure(const policy::Policy& policy, const std::string& owner,
                 const std::vector<engine::PoolPolicy>& leftovers);
  // Its effects are carried out before this returns, unless it is called from one.
  void send(engine::Event event);
  // To be called about once a second.
  void tick();
  // Returns once all effects so far are stored, or that has failed.
  Task<> stored(Instant deadline = never);
  // Nothing if the store does not know the pool.
  std::optional<engine::Memory> recall(const policy::Pool& pool);

  [[nodiscard]] const engine::Engine& engine() const { return engine_; }
  // Null unless the entry discovers clusters.
  [[nodiscard]] std::shared_ptr<Discovery> discovery(const std::string& entry) const;
  [[nodiscard]] const Meters& meters() const { return meters_; }
  [[nodiscard]] store::Store& store() const { return *store_; }
  [[nodiscard]] const std::string& owner() const { return owner_; }
  [[nodiscard]] bool is_dry_run() const { return mode_ == engine::Mode::dry_run; }
  [[nodiscard]] Context context_for(const policy::Pool& pool, std::function<void()> changed) const;
  // With the store if no entry is named, and else with its prices.
  [[nodiscard]] Names problems(const std::string& entry = "") const;

 private:
  void carry_out(engine::Effect& effect, Duration time_taken);

  std::shared_ptr<store::Store> store_;
  std::filesystem::path state_dir_;
  const policy::Schema& schema_;
  engine::Mode mode_;
  std::string owner_;
  engine::Engine engine_;
  Meters meters_;
  std::unique_ptr<Recorder> recorder_;
  std::unique_ptr<LedgerCount> ledger_count_;
  std::unique_ptr<PriceFeeds> feeds_;
  std::map<std::string, std::shared_ptr<Driver>> drivers_;
  std::deque<engine::Event> inbox_;
  bool is_handling_ = false;
};

}  // namespace ebb::runtime
