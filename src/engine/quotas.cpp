#include "quotas.hpp"

#include "ebb/model/naming.hpp"

namespace ebb::engine {
namespace {

using plan::Quota;

// How much this pool must give up. What others have on its way out counts, and their idle workers go before
// its busy ones.
double excess_for(const Quota& quota, const Share& all, const Share& own) {
  const auto size = [&](const Amount& amount) {
    return quota.counts_workers() ? static_cast<double>(amount.workers) : per_hour(amount.per_hour);
  };
  const double left = -quota.room() - (size(all.leaving) - size(own.leaving));
  const double unmet_by_others = left - (size(all.idle) - size(own.idle));
  return std::max(0.0, std::min(left, std::max(size(own.leaving) + size(own.idle), unmet_by_others)));
}

}  // namespace

Spent Quotas::Account::spent_by(Instant now) const {
  const double more = per_hour(share.all.per_hour) * to_seconds(now - spent_until) / 3600;
  return {spent.today + more, spent.this_month + more};
}

const Quotas::Account& Quotas::account(std::string_view name) const {
  static const Account unused;
  const auto found = accounts_.find(name);
  return found == accounts_.end() ? unused : found->second;
}

template <class Change>
void Quotas::change_accounts(std::string_view pool, const Change& change) {
  change(accounts_[""]);
  change(accounts_[std::string(entry_of(pool))]);
  if (entry_of(pool) != pool) change(accounts_[std::string(pool)]);
}

void Quotas::configure(const std::optional<policy::Budget>& overall, const std::string& timezone) {
  overall_ = overall;
  calendar_ = cost::Calendar(timezone);
  today_ = tomorrow_ = 0;
}

void Quotas::note(const std::string& pool, const Share& share, Instant now) {
  const auto known = accounts_.find(pool);
  const Share old = known == accounts_.end() ? Share() : known->second.share;
  if (known != accounts_.end() && old == share) return;
  has_news_ = true;
  change_accounts(pool, [&](Account& each) {
    each.spent = each.spent_by(now);
    each.spent_until = now;
    for (const auto part : {&Share::all, &Share::leaving, &Share::idle}) {
      (each.share.*part).add(share.*part);
      (each.share.*part).add(old.*part, -1);
    }
    each.share.uncounted += share.uncounted - old.uncounted;
  });
}

void Quotas::charge(const std::string& pool, double amount) {
  change_accounts(
      pool, [&](Account& each) { each.spent = {each.spent.today + amount, each.spent.this_month + amount}; });
}

void Quotas::forget(const std::string& name, Instant now) {
  note(name, {}, now);
  if (name != entry_of(name)) accounts_.erase(name);
}

void Quotas::recount(const event::Counted& ledger, Moment now) {
  has_counted_ = true;
  for (auto& [name, each] : accounts_) each = {each.share, {}, ledger.as_of};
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
  // After a step back of the clock, only the ledger can tell.
  if (is_first_day || yesterday > today_) return;
  for (auto& [name, each] : accounts_) {
    const bool is_new_month = calendar_.start_of_month(time) > yesterday;
    each = {each.share, {0, is_new_month ? 0 : each.spent_by(now.instant).this_month}, now.instant};
  }
}

Spending Quotas::spending(std::string_view name, Instant now) const {
  return {account(name).spent_by(now), per_hour(account(name).share.all.per_hour)};
}

plan::Quotas Quotas::budgets(const policy::Pool* entry, Moment now) const {
  const auto& budget = entry != nullptr ? entry->budget : overall_;
  if (!budget) return {};
  const Spending spent = spending(entry != nullptr ? entry->name : "", now.instant);
  plan::Quotas quotas;
  const auto add = [&](Quota::Measure measure, std::optional<double> amount, double used) {
    if (!amount) return;
    Quota& quota = quotas.emplace_back(
        Quota{entry != nullptr ? Quota::Scope::entry : Quota::Scope::overall, measure, *amount, used});
    if (!quota.adds_up()) return;
    quota.is_known = has_counted_;
    quota.until = now.instant_of(WallTime(tomorrow_ * 1ms));
    const double warning = Quota::warning_share * *amount;
    const double left = (used < warning ? warning : *amount) - used;
    if (left > 0 && left < 25 * spent.per_hour)
      quota.until = std::min(quota.until, now.instant + from_seconds(3600 * left / spent.per_hour) + 1ms);
  };
  add(Quota::Measure::per_hour, budget->per_hour, spent.per_hour);
  add(Quota::Measure::per_day, budget->per_day, spent.today);
  add(Quota::Measure::per_month, budget->per_month, spent.this_month);
  return quotas;
}

plan::Quotas Quotas::of(const policy::Pool& entry, std::string_view pool, Moment now) const {
  plan::Quotas quotas = budgets(&entry, now);
  std::ranges::move(budgets(nullptr, now), std::back_inserter(quotas));
  if (entry.discovers) {
    quotas.push_back({.amount = static_cast<double>(policy::limits_at(entry, now.wall).max),
                      .used = static_cast<double>(account(entry.name).share.all.workers)});
  }
  for (auto& quota : quotas) {
    const Share& all = account(quota.scope == Quota::Scope::entry ? entry.name : "").share;
    const Share& own = account(pool).share;
    quota.is_known = quota.is_known && all.uncounted == own.uncounted;
    if (quota.is_known) quota.excess = excess_for(quota, all, own);
  }
  return quotas;
}

}  // namespace ebb::engine
