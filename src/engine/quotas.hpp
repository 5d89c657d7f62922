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
  Amount idle;        // and free to leave
  int uncounted = 0;  // pools that have yet to find out which workers they have

  bool operator==(const Share&) const = default;
};

// Every limit that pools may share. Each pool counts towards some accounts: its own, its entry's and the
// overall one. A limit is an amount of one measure for one account.
class Quotas {
 public:
  void configure(const std::optional<policy::Budget>& overall, const std::string& timezone);
  void note(const std::string& pool, const Share& share, Instant now);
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
  [[nodiscard]] plan::Quotas of(const policy::Pool& entry, std::string_view pool, Moment now) const;
  // Those of one account, which is the overall one for a null entry.
  [[nodiscard]] plan::Quotas budgets(const policy::Pool* entry, Moment now) const;
  [[nodiscard]] Spending spending(std::string_view name, Instant now) const;

 private:
  struct Account {
    Share share;
    Spent spent;
    Instant spent_until{};

    [[nodiscard]] Spent spent_by(Instant now) const;
  };

  template <class Change>
  void change_accounts(std::string_view pool, const Change& change);
  [[nodiscard]] const Account& account(std::string_view name) const;

  std::map<std::string, Account, std::less<>> accounts_;
  std::optional<policy::Budget> overall_;
  cost::Calendar calendar_{"UTC"};
  Millis today_ = 0;  // when it began
  Millis tomorrow_ = 0;
  bool has_counted_ = false;
  bool has_news_ = false;
};

}  // namespace ebb::engine
