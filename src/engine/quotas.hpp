#pragma once

#include "ebb/cost/calendar.hpp"
#include "ebb/engine/engine.hpp"

namespace ebb::engine {

// Some workers, in both measures that limits have.
struct Amount {
  std::int64_t workers = 0;
  Price per_hour = 0;

  void add(const Amount& other, std::int64_t times = 1) {
    workers += times * other.workers;
    per_hour += times * other.per_hour;
  }
  bool operator==(const Amount&) const = default;
};

// What one pool or several take of the limits above them.
struct Share {
  Amount all;
  Amount leaving;
  Amount idle;            // and free to leave
  Amount usable;          // that it has work for, whether it has them or not
  int short_of_room = 0;  // pools that could use more than they have
  int uncounted = 0;      // pools that have yet to find out which workers they have

  void add(const Share& other, int times = 1);
  bool operator==(const Share&) const = default;
};

using PayerShares = std::map<Payer, Share>;

// Every limit that pools may share. Each pool counts towards some accounts: its own, its entry's, the overall
// one, and those of its payers. A limit is an amount of one measure for one account.
class Quotas {
 public:
  enum class Payers : std::uint8_t { are_unlimited, have_budgets };
  void configure(const std::optional<policy::Budget>& overall, const std::string& timezone, Payers payers);
  void note(const std::string& pool, const Share& share, Instant now);
  void note_payers(const std::string& pool, PayerShares shares, Instant now);
  void set_weight(const std::string& pool, double weight) { accounts_[pool].weight = weight; }
  // They are worked out once for each round of plans.
  void forget_fair_shares() { divisions_.clear(); }
  [[nodiscard]] bool counts_payers() const { return payers_ == Payers::have_budgets; }
  // For time that is billed although nothing runs.
  void charge(const std::string& pool, double amount);
  void forget(const std::string& name, Instant now);
  void recount(const event::Counted& ledger, Moment now);
  // Begins each new day and month.
  void follow_calendar(Moment now);
  // Whether anything has changed that other pools may care about.
  bool take_news() { return std::exchange(has_news_, false); }

  [[nodiscard]] bool has_overall_limit() const { return overall_.has_value(); }
  // Those of the entry and above it, as one of its pools finds them.
  [[nodiscard]] plan::Quotas of(const policy::Pool& entry, const policy::Pool& pool, Moment now) const;
  // The same for one payer.
  [[nodiscard]] plan::Quotas of(const policy::Pool& entry, const Payer& payer, Moment now) const;
  // Of all who have spent anything this month, in the entry or overall.
  [[nodiscard]] plan::Quotas all_payer_budgets(const policy::Pool* entry, Moment now) const;
  // Those of one account, which is the overall one for a null entry.
  [[nodiscard]] plan::Quotas budgets(const policy::Pool* entry, Moment now) const;
  [[nodiscard]] Spending spending(std::string_view name, Instant now) const;

 private:
  struct Account {
    Share share;
    Spent spent;
    Instant spent_until{};
    double weight = 1;

    void change(const Share& from, const Share& to, Instant now);

    [[nodiscard]] Spent spent_by(Instant now) const;
  };

  // The fair shares of one limit among the clusters of one entry.
  struct Division {
    std::map<std::string, std::pair<std::int64_t, double>> by_pool;  // workers, and how much one takes
    double left = 0;
  };

  template <class Change>
  void change_accounts(std::string_view pool, const Change& change);
  [[nodiscard]] const Account& account(std::string_view name) const;
  [[nodiscard]] const Account& account(const plan::Quota& quota, const policy::Pool& entry) const;
  // `blank` has the scope and the payer.
  void add_budgets(const policy::Spend& limits, const Account& spender, const plan::Quota& blank, Moment now,
                   plan::Quotas& quotas) const;
  [[nodiscard]] Division divide(const plan::Quota& quota, const policy::Pool& entry) const;
  [[nodiscard]] double fair_room(const plan::Quota& quota, const policy::Pool& entry,
                                 const std::string& pool) const;

  std::map<std::string, Account, std::less<>> accounts_;
  std::map<std::pair<std::string, Payer>, Account> payer_accounts_;  // by entry, or overall
  std::map<std::string, PayerShares> payer_shares_;                  // by pool
  // By entry and limit.
  mutable std::map<std::tuple<std::string, plan::Quota::Scope, plan::Quota::Measure>, Division> divisions_;
  Payers payers_ = Payers::are_unlimited;
  std::optional<policy::Budget> overall_;
  cost::Calendar calendar_{"UTC"};
  Millis today_ = 0;  // when it began
  Millis tomorrow_ = 0;
  Millis next_month_ = 0;
  bool has_counted_ = false;
  bool has_counted_payers_ = false;
  bool has_news_ = false;
};

}  // namespace ebb::engine
