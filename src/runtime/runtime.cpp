#include "ebb/runtime/runtime.hpp"

#include <random>

#include <unistd.h>

#include "driver.hpp"
#include "ebb/io/service.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/overloaded.hpp"
#include "ebb/store/history.hpp"
#include "ledger_count.hpp"
#include "memory.hpp"
#include "price_feeds.hpp"
#include "recorder.hpp"

namespace ebb::runtime {
namespace {

namespace effect = engine::effect;

engine::Settings settings_for(store::Store& store, engine::Mode mode) {
  std::random_device random;
  engine::Settings settings{mode, fmt::format("{}:{}", io::host_name(), ::getpid()),
                            (std::uint64_t{random()} << 32) | random()};
  for (auto& [key, history] : store.prices())
    settings.prices[key.first][key.second] = std::make_shared<cost::History>(std::move(history));
  return settings;
}

}  // namespace

Runtime::Runtime(std::shared_ptr<store::Store> store, std::filesystem::path state_dir,
                 const policy::Schema& schema, engine::Mode mode)
    : store_(std::move(store)),
      state_dir_(std::move(state_dir)),
      schema_(schema),
      mode_(mode),
      engine_(settings_for(*store_, mode)),
      recorder_(std::make_unique<Recorder>(*this, store_)),
      ledger_count_(std::make_unique<LedgerCount>(*this, state_dir_ / store::database_name)),
      feeds_(std::make_unique<PriceFeeds>(*this, *ledger_count_)) {}

Runtime::~Runtime() = default;

void Runtime::configure(const policy::Policy& policy, const std::string& owner,
                        const std::vector<engine::PoolPolicy>& leftovers) {
  const bool changes_owner = std::exchange(owner_, owner) != owner;
  for (const auto& name : engine_.entries()) {
    const auto pool = std::ranges::find(policy.pools, name, &policy::Pool::name);
    if (changes_owner ||
        (pool != policy.pools.end() && (*pool)->discovers != engine_.policy_of(name)->discovers))
      send({name, engine::event::Close{}});
  }
  engine::event::Configure configuration{owner, policy.budget, policy.timezone, {}, policy.limits_payers()};
  for (const auto* pools : {&leftovers, &policy.pools}) {
    for (const auto& pool : *pools) {
      const bool is_open = engine_.policy_of(pool->name) != nullptr;
      configuration.entries.emplace_back(
          pool, is_open ? engine::Memory() : recall(*pool).value_or(engine::Memory()));
    }
  }
  for (const auto& pool : policy.pools) {
    Names identities;
    for (const auto& scaler : pool->scalers) identities.push_back(scaler->identity);
    store_->save_pool({pool->name, pool->definition, pool->file}, std::move(identities));
  }
  send({"", std::move(configuration)});
  ledger_count_->set_policy(policy);
  feeds_->set_policy(policy);
}

void Runtime::send(engine::Event event) {
  inbox_.push_back(std::move(event));
  if (std::exchange(is_handling_, true)) return;
  for (; !inbox_.empty(); inbox_.pop_front()) {
    const Moment now = io::moment();
    engine::Effects effects = engine_.handle(std::move(inbox_.front()), now);
    const Duration time_taken = io::now() - now.instant;
    for (auto& each : effects) carry_out(each, time_taken);
  }
  is_handling_ = false;
  recorder_->commit_soon();
}

void Runtime::carry_out(engine::Effect& effect, Duration time_taken) {
  const std::string& pool = effect.pool;
  const auto driver = [&]() -> Driver& {
    auto& known = drivers_[pool];
    if (!known) known = Driver::open(*this, pool);
    return *known;
  };
  std::visit(
      Overloaded{
          [&](effect::Log& log) {
            if (!is_dry_run()) meters_.note(pool, log);
            io::log(pool, log.line);
          },
          [&](effect::Count what) { meters_.note(pool, what, time_taken); },
          [&](effect::SaveWorkers& save) { store_->record(pool, std::move(save.changes), io::moment()); },
          [&](effect::SaveRun& save) {
            store_->record_run(pool, std::move(save.worker), std::move(save.run));
          },
          [&](effect::SaveHold& save) { store_->set_hold(pool, std::string(name_of(save.hold))); },
          [&](effect::SaveTimers& save) { store_->save_timers(pool, std::move(save.timers)); },
          [&](effect::SaveForecast& save) {
            store_->set_setting(store::shape_setting(pool, save.shape, "forecast"), std::move(save.text));
          },
          [&](effect::SaveSize& save) {
            store_->set_setting(store::shape_setting(pool, save.shape, "size"), store::size_text(save.size));
          },
          [&](effect::SavePrices& save) {
            store_->add_prices(std::string(entry_of(pool)), std::move(save.name), std::move(save.points));
          },
          [&](effect::Erase&) { store_->remove_pool(pool); },
          [&](effect::Connect& connect) {
            meters_.introduce(*connect.policy);
            driver().carry_out(connect);
          },
          [&](effect::Disconnect& disconnect) {
            driver().carry_out(disconnect);
            drivers_.erase(pool);
          },
          [&](auto& other) { driver().carry_out(other); },
      },
      effect.what);
}

void Runtime::tick() {
  store_->follow_clock(io::moment());
  recorder_->retry();
  ledger_count_->tick();
}

Task<> Runtime::stored(Instant deadline) { return recorder_->committed(deadline); }

std::optional<engine::Memory> Runtime::recall(const policy::Pool& pool) {
  return read_memory(*store_, pool, schema_);
}

Context Runtime::context_for(const policy::Pool& pool, std::function<void()> changed) const {
  return {owner_, pool.name, state_dir_, pool.file.parent_path(), std::move(changed), is_dry_run()};
}

std::shared_ptr<Discovery> Runtime::discovery(const std::string& entry) const {
  return drivers_.contains(entry) ? drivers_.at(entry)->discovery() : nullptr;
}

Names Runtime::problems(const std::string& entry) const {
  if (!entry.empty()) return feeds_->problems(entry);
  return recorder_->fault() ? Names{recorder_->fault().message()} : Names();
}

}  // namespace ebb::runtime
