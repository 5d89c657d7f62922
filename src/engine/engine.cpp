#include "ebb/engine/engine.hpp"

#include "entry.hpp"

namespace ebb::engine {
namespace {

// A change in one pool's share has all pools plan, so such news travels no faster than this for each pool.
constexpr Duration share_gap_for_a_pool = 1ms;

// A number in the policy applies from now on.
void note_fixed_prices(Shared& shared, const policy::Pool& pool) {
  for (const auto& shape : pool.shapes) {
    if (pool.removed || (shape.price_feed && shape.billed)) continue;
    const Price wanted = shape.billed ? shape.price.value_or(0) : 0;
    const auto current = shared.prices.at(pool.name, shape.name, shared.now.wall);
    if (current == wanted || (!current && wanted == 0)) continue;
    Outbox(shared, pool.name)
        .note(effect::SavePrices{
            shape.name,
            shared.prices.merge(pool.name, shape.name, {{cost::to_millis(shared.now.wall), wanted}})});
  }
}

}  // namespace

Engine::Engine(Settings settings)
    : shared_(new Shared{settings.mode, std::move(settings.process), std::mt19937_64(settings.seed),
                         PriceList(std::move(settings.prices))}) {}

Engine::~Engine() = default;

Effects Engine::handle(Event event, Moment now) {
  Shared& shared = *shared_;
  shared.now = now;
  shared.quotas.follow_calendar(now);
  if (const auto* feed = std::get_if<event::Priced>(&event.what)) {
    shared.prices.take_feed(event.pool, *feed);
    plan_all();
  } else if (event.pool.empty()) {
    handle_for_all(event);
  } else if (const auto entry = entries_.find(entry_of(event.pool)); entry != entries_.end()) {
    const bool must_close = std::holds_alternative<event::Close>(event.what);
    if (!must_close) entry->second->handle(event);
    if (must_close || entry->second->has_retired()) {
      const Outbox out(shared, entry->first);
      if (!must_close) out.log(Level::info, "removed", "has drained, and is forgotten");
      if (!must_close) out.note(effect::Erase{});
      entry->second->close();
      entries_.erase(entry);
    }
  }
  if (shared.quotas.take_news() && !will_share_) share_soon();
  return std::exchange(shared.effects, {});
}

void Engine::handle_for_all(Event& event) {
  std::visit(Overloaded{
                 [&](event::Configure& policy) { configure(policy); },
                 [&](event::StoreHealth& store) { shared_->can_record = store.can_write; },
                 [&](event::Counted& ledger) { shared_->quotas.recount(ledger, shared_->now); },
                 [&](event::Tick&) {
                   will_share_ = false;
                   shared_at_ = shared_->now.instant;
                 },
                 [&](auto&) {
                   for (const auto& [name, entry] : entries_) entry->handle(event);
                 },
             },
             event.what);
  plan_all();
}

void Engine::configure(event::Configure& policy) {
  shared_->owner = std::move(policy.owner);

  shared_->quotas.configure(
      policy.budget, policy.timezone,
      policy.limits_payers ? Quotas::Payers::have_budgets : Quotas::Payers::are_unlimited);
  shared_->quotas.follow_calendar(shared_->now);
  std::map<std::string_view, PoolPolicy> wanted;
  for (const auto& [pool, memory] : policy.entries) {
    note_fixed_prices(*shared_, *pool);
    wanted[pool->name] = pool;
    if (!entries_.contains(pool->name))
      entries_[pool->name] = std::make_unique<Entry>(*shared_, pool, memory);
  }
  for (const auto& [name, entry] : entries_) entry->set_policy(wanted[name]);
}

void Engine::share_soon() {
  std::size_t pools = 0;
  bool is_limited = shared_->quotas.has_overall_limit();
  for (const auto& [name, entry] : entries_) {
    pools += entry->size();
    is_limited = is_limited || entry->policy().discovers;
  }
  will_share_ = is_limited && pools > 1;
  if (will_share_) Outbox(*shared_, "").send(effect::Wake{shared_at_ + share_gap_for_a_pool * pools});
}

void Engine::plan_all() {
  shared_->quotas.forget_fair_shares();
  for (const auto& [name, entry] : entries_) entry->plan_all();
}

Names Engine::entries() const {
  Names names;
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

const Entry& Engine::entry(std::string_view name) const { return *entries_.at(std::string(entry_of(name))); }

Names Engine::pools_of(std::string_view name) const { return entry(name).pool_names(); }

const policy::Pool* Engine::policy_of(std::string_view name) const {
  if (!entries_.contains(entry_of(name))) return nullptr;
  if (name == entry_of(name)) return &entry(name).policy();
  const Pool* pool = entry(name).find(name);
  return pool != nullptr ? pool->fleet().policy.get() : nullptr;
}

Report Engine::report(std::string_view name, Detail detail, Moment now) const {
  return entry(name).report(name, detail, now);
}

Activity Engine::activity(std::string_view pool) const {
  const Fleet& fleet = entry(pool).find(pool)->fleet();
  return {fleet.blind(), !fleet.roster.all().empty(), fleet.usage.timers(), fleet.others};
}

bool Engine::has_worker(std::string_view pool, std::string_view worker) const {
  const Worker* found = entry(pool).find(pool)->fleet().roster.find(worker);
  return found != nullptr && !found->is<Gone>();
}

bool Engine::remembers_node(std::string_view pool, std::string_view node) const {
  return entry(pool).find(pool)->fleet().experience.health.nodes.contains(node);
}

bool Engine::acts_on(std::string_view name, Instant now) const {
  return shared_->mode == Mode::act && entry(name).acts(now);
}

Spending Engine::spending(std::string_view name, Instant now) const {
  return shared_->quotas.spending(name, now);
}

plan::Quotas Engine::budgets(std::string_view name, Moment now) const {
  return shared_->quotas.budgets(name.empty() ? nullptr : &entry(name).policy(), now);
}

plan::Quotas Engine::payer_budgets(std::string_view name, Moment now) const {
  return shared_->quotas.all_payer_budgets(name.empty() ? nullptr : &entry(name).policy(), now);
}

std::shared_ptr<const cost::History> Engine::prices(std::string_view entry, std::string_view shape) const {
  return shared_->prices.find(entry, shape);
}

}  // namespace ebb::engine
