#include "quotas.hpp"

#include <ranges>

#include "ebb/model/naming.hpp"
#include "engine/fair_shares.hpp"

namespace ebb::engine {
namespace {

using plan::Quota;

double size_in(const Quota& quota, const Amount& amount) {
  return quota.counts_workers() ? static_cast<double>(amount.workers) : per_hour(amount.per_hour);
}

// How much this pool must give up. What others have on its way out counts, and their idle workers go before
// its busy ones.
double excess_for(const Quota& quota, const Share& all, const Share& own) {
  const auto size = [&](const Amount& amount) { return size_in(quota, amount); };
  const double left = -quota.room() - (size(all.leaving) - size(own.leaving));
  const double unmet_by_others = left - (size(all.idle) - size(own.idle));
  return std::max(0.0, std::min(left, std::max(size(own.leaving) + size(own.idle), unmet_by_others)));
}

}  // namespace

void Share::add(const Share& other, int times) {
  for (const auto part : {&Share::all, &Share::leaving, &Share::idle, &Share::usable})
    (this->*part).add(other.*part, times);
  short_of_room += times * other.short_of_room;
  uncounted += times * other.uncounted;
}

void Quotas::Account::change(const Share& from, const Share& to, Instant now) {
  spent = spent_by(now);
  spent_until = now;
  share.add(to);
  share.add(from, -1);
}

Spent Quotas::Account::spent_by(Instant now) const {
  const double more = per_hour(share.all.per_hour) * to_seconds(now - spent_until) / 3600;
  return {spent.today + more, spent.this_month + more};
}

const Quotas::Account& Quotas::account(std::string_view name) const {
  static const Account unused;
  const auto found = accounts_.find(name);
  return found == accounts_.end() ? unused : found->second;
}

const Quotas::Account& Quotas::account(const Quota& quota, const policy::Pool& entry) const {
  static const Account unused;
  const std::string name = quota.scope == Quota::Scope::entry ? entry.name : "";
  if (!quota.payer) return account(name);
  const auto found = payer_accounts_.find({name, *quota.payer});
  return found == payer_accounts_.end() ? unused : found->second;
}

template <class Change>
void Quotas::change_accounts(std::string_view pool, const Change& change) {
  change(accounts_[""]);
  change(accounts_[std::string(entry_of(pool))]);
  if (entry_of(pool) != pool) change(accounts_[std::string(pool)]);
}

void Quotas::configure(const std::optional<policy::Budget>& overall, const std::string& timezone,
                       Payers payers) {
  overall_ = overall;
  payers_ = payers;
  calendar_ = cost::Calendar(timezone);
  today_ = tomorrow_ = 0;
}

void Quotas::note(const std::string& pool, const Share& share, Instant now) {
  const auto known = accounts_.find(pool);
  const Share old = known == accounts_.end() ? Share() : known->second.share;
  if (known != accounts_.end() && old == share) return;
  has_news_ = true;
  change_accounts(pool, [&](Account& each) { each.change(old, share, now); });
}

void Quotas::note_payers(const std::string& pool, PayerShares shares, Instant now) {
  PayerShares& known = payer_shares_[pool];
  if (known == shares) return;
  has_news_ = true;
  for (const auto& scope : {std::string(), std::string(entry_of(pool))}) {
    for (const auto& [payer, share] : known) payer_accounts_[{scope, payer}].change(share, {}, now);
    for (const auto& [payer, share] : shares) payer_accounts_[{scope, payer}].change({}, share, now);
  }
  known = std::move(shares);
}

void Quotas::charge(const std::string& pool, double amount) {
  change_accounts(
      pool, [&](Account& each) { each.spent = {each.spent.today + amount, each.spent.this_month + amount}; });
}

void Quotas::forget(const std::string& name, Instant now) {
  note(name, {}, now);
  note_payers(name, {}, now);
  payer_shares_.erase(name);
  if (name != entry_of(name)) accounts_.erase(name);
}

void Quotas::recount(const event::Counted& ledger, Moment now) {
  has_counted_ = true;
  has_counted_payers_ = ledger.by_payer.has_value();
  for (auto& [name, each] : accounts_) each = {each.share, {}, ledger.as_of, each.weight};
  std::erase_if(payer_accounts_, [](const auto& entry) { return entry.second.share == Share(); });
  for (auto& [key, each] : payer_accounts_) each = {each.share, {}, ledger.as_of};
  for (const auto& [key, spent] : ledger.by_payer.value_or({})) {
    for (const auto& scope : {std::string(), key.first}) {
      Spent& sum = payer_accounts_[{scope, key.second}].spent;
      sum = {sum.today + spent.today, sum.this_month + spent.this_month};
    }
  }
  for (const auto& [pool, spent] : ledger.spent) {
    // A discovered pool that is gone gets no account again.
    change_accounts(accounts_.contains(pool) ? std::string_view(pool) : entry_of(pool),
                    [&more = spent](Account& each) {
                      each.spent = {each.spent.today + more.today, each.spent.this_month + more.this_month};
                    });
  }
  follow_calendar(now);
}

void Quotas::follow_calendar(Moment now) {
  const Millis time = cost::to_millis(now.wall);
  if (time >= today_ && time < tomorrow_) return;
  const bool is_first_day = today_ == tomorrow_;
  const Millis yesterday = std::exchange(today_, calendar_.start_of_day(time));
  tomorrow_ = calendar_.start_of_day(time, 1);
  next_month_ = calendar_.start_of_month(calendar_.start_of_day(calendar_.start_of_month(time), 31));
  // After a step back of the clock, only the ledger can tell.
  if (is_first_day || yesterday > today_) return;
  const bool is_new_month = calendar_.start_of_month(time) > yesterday;
  const auto begin_day = [&](Account& each) {
    each = {
        each.share, {0, is_new_month ? 0 : each.spent_by(now.instant).this_month}, now.instant, each.weight};
  };
  std::ranges::for_each(accounts_ | std::views::values, begin_day);
  std::ranges::for_each(payer_accounts_ | std::views::values, begin_day);
}

Spending Quotas::spending(std::string_view name, Instant now) const {
  return {account(name).spent_by(now), per_hour(account(name).share.all.per_hour)};
}

void Quotas::add_budgets(const policy::Spend& limits, const Account& spender, const Quota& blank, Moment now,
                         plan::Quotas& quotas) const {
  const Spent spent = spender.spent_by(now.instant);
  const double rate = per_hour(spender.share.all.per_hour);
  const auto add = [&](Quota::Measure measure, std::optional<double> amount, double used) {
    if (!amount) return;
    Quota& quota = quotas.emplace_back(blank);
    quota.measure = measure;
    quota.amount = *amount;
    quota.used = used;
    if (!quota.adds_up()) return;
    quota.is_known = quota.payer ? has_counted_payers_ : has_counted_;
    quota.until = now.instant_of(WallTime(tomorrow_ * 1ms));
    quota.renews_at =
        measure == Quota::Measure::per_day ? quota.until : now.instant_of(WallTime(next_month_ * 1ms));
    const double warning = Quota::warning_share * *amount;
    const double left = (used < warning ? warning : *amount) - used;
    if (left > 0 && left < 25 * rate)
      quota.until = std::min(quota.until, now.instant + from_seconds(3600 * left / rate) + 1ms);
  };
  add(Quota::Measure::per_hour, limits.per_hour, rate);
  add(Quota::Measure::per_day, limits.per_day, spent.today);
  add(Quota::Measure::per_month, limits.per_month, spent.this_month);
}

plan::Quotas Quotas::budgets(const policy::Pool* entry, Moment now) const {
  plan::Quotas quotas;
  if (entry != nullptr && entry->budget) add_budgets(*entry->budget, account(entry->name), {}, now, quotas);
  if (entry == nullptr && overall_) add_budgets(*overall_, account(""), {Quota::Scope::overall}, now, quotas);
  return quotas;
}

plan::Quotas Quotas::all_payer_budgets(const policy::Pool* entry, Moment now) const {
  const auto& budget = entry != nullptr ? entry->budget : overall_;
  const auto scope = entry != nullptr ? Quota::Scope::entry : Quota::Scope::overall;
  plan::Quotas quotas;
  for (const auto& [key, each] : payer_accounts_) {
    if (!budget || key.first != (entry != nullptr ? entry->name : "")) continue;
    if (const policy::Spend* limits = budget->of(key.second))
      add_budgets(*limits, each, {.scope = scope, .payer = key.second}, now, quotas);
  }
  return quotas;
}

plan::Quotas Quotas::of(const policy::Pool& entry, const Payer& payer, Moment now) const {
  plan::Quotas quotas;
  for (const auto scope : {Quota::Scope::entry, Quota::Scope::overall}) {
    const auto& budget = scope == Quota::Scope::entry ? entry.budget : overall_;
    const Quota blank{.scope = scope, .payer = payer};
    if (const policy::Spend* limits = budget ? budget->of(payer) : nullptr)
      add_budgets(*limits, account(blank, entry), blank, now, quotas);
  }
  return quotas;
}

plan::Quotas Quotas::of(const policy::Pool& entry, const policy::Pool& pool, Moment now) const {
  plan::Quotas quotas = budgets(&entry, now);
  quotas.append_range(budgets(nullptr, now));
  if (entry.discovers) {
    quotas.push_back({.amount = static_cast<double>(policy::limits_at(entry, now.wall).max),
                      .used = static_cast<double>(account(entry.name).share.all.workers)});
    for (const auto& payer : pool.submitter.payers()) quotas.append_range(of(entry, payer, now));
  }
  for (auto& quota : quotas) {
    const Share& all = account(quota, entry).share;
    const Share& own = account(pool.name).share;
    quota.is_known = quota.is_known && all.uncounted <= own.uncounted;
    if (!quota.is_known) continue;
    quota.excess = excess_for(quota, all, own);
    if (!entry.discovers || quota.adds_up() || quota.payer) continue;
    if (quota.used - size_in(quota, all.leaving) + size_in(quota, own.leaving) > quota.amount + 1e-9) {
      // An excess comes off the clusters that have more than their share.
      quota.excess = std::clamp(-fair_room(quota, entry, pool.name), 0.0, quota.excess);
    } else if (account(entry.name).share.short_of_room > own.short_of_room) {
      quota.fair_room = fair_room(quota, entry, pool.name);
    }
  }
  return quotas;
}

Quotas::Division Quotas::divide(const Quota& quota, const policy::Pool& entry) const {
  const auto pools =
      std::ranges::subrange(accounts_.lower_bound(entry.name + "/"), accounts_.lower_bound(entry.name + "0"));
  std::vector<Claim> claims;
  for (const auto& [name, each] : pools) {
    const Share& share = each.share;
    const Amount& larger = share.usable.workers > share.all.workers ? share.usable : share.all;
    const double unit =
        size_in(quota, larger) / static_cast<double>(std::max<std::int64_t>(1, larger.workers));
    claims.push_back({each.weight, unit, share.all.workers, share.usable.workers});
  }
  // What other entries keep of an overall budget is not these pools' to share.
  const auto kept = [&](const Share& share) {
    return size_in(quota, share.all) - size_in(quota, share.leaving);
  };
  const FairShares shares = share_fairly(
      claims, quota.amount - kept(account(quota, entry).share) + kept(account(entry.name).share));
  Division division{{}, std::max(0.0, shares.left)};
  for (const auto& [name, claim, workers] :
       std::views::zip(pools | std::views::keys, claims, shares.workers)) {
    if (claim.unit > 0) division.by_pool[name] = {workers, claim.unit};
  }
  return division;
}

double Quotas::fair_room(const Quota& quota, const policy::Pool& entry, const std::string& pool) const {
  const auto [cached, is_new] = divisions_.try_emplace({entry.name, quota.scope, quota.measure});
  if (is_new) cached->second = divide(quota, entry);
  const Division& division = cached->second;
  const auto part = division.by_pool.find(pool);
  if (part == division.by_pool.end()) return division.left;
  // Its workers may have come or gone since.
  const auto [workers, unit] = part->second;
  const double room = static_cast<double>(workers - account(pool).share.all.workers) * unit;
  return room < 0 ? room : room + division.left;
}

}  // namespace ebb::engine
