#include "ledger_count.hpp"

#include <ranges>

#include "ebb/model/naming.hpp"

namespace ebb::runtime {

namespace {

void add_up(const cost::Rows& rows, double engine::Spent::* period, engine::event::Counted& counted) {
  for (const auto& row : rows) {
    const auto parts = row.parts();
    counted.spent[std::string(parts[0])].*period += to_amount(row.cost());
    if (!counted.by_payer) continue;
    for (const auto& [kind, name] :
         std::views::zip(std::array{Payer::Kind::account, Payer::Kind::user, Payer::Kind::space},
                         parts | std::views::drop(1))) {
      // Such as "(idle)", which is nobody's.
      if (!name.starts_with('('))
        (*counted.by_payer)[{std::string(entry_of(parts[0])), {kind, std::string(name)}}].*period +=
            to_amount(row.cost());
    }
  }
}

}  // namespace

void LedgerCount::set_policy(const policy::Policy& policy) {
  timezone_ = policy.timezone;
  counts_payers_ = policy.limits_payers();
  count_soon();
}

void LedgerCount::count_soon() {
  due_at_ = long_ago;
  tick();
}

void LedgerCount::tick() {
  if (cost::Calendar(timezone_).start_of_day(cost::to_millis(io::moment().wall)) != counted_day_)
    due_at_ = std::min(due_at_, io::now() + 1s);
  if (io::now() >= due_at_ && !std::exchange(is_counting_, true)) io::spawn(count());
}

Task<> LedgerCount::count() {
  due_at_ = never;
  runtime_.store().follow_clock(io::moment());
  co_await runtime_.stored();
  const Moment began = io::moment();
  const cost::Calendar calendar(timezone_);
  const Millis now = cost::to_millis(began.wall);
  cost::Query query{.until = calendar.start_of_day(now, 1), .now = now, .timezone = timezone_};
  engine::event::Counted counted{{}, began.instant};
  if (counts_payers_) {
    using enum cost::Grouping;
    query.by = {pool, account, user, space};
    counted.by_payer.emplace();
  }
  // With a copy of the path, as the daemon may exit while the other thread still reads.
  const std::function<void()> read = [&, database = database_] {
    if (!exists(database)) return;  // as in a dry run
    query.since = calendar.start_of_month(now);
    add_up(store::read_costs(database, query), &engine::Spent::this_month, counted);
    query.since = calendar.start_of_day(now);
    add_up(store::read_costs(database, query), &engine::Spent::today, counted);
  };
  try {
    co_await io::on_another_thread(read);
    // A ledger that cannot be written lacks the latest lives, so the running figures are the better ones.
    if (std::exchange(counted_day_, calendar.start_of_day(now)) == 0 || runtime_.problems().empty())
      runtime_.send({"", std::move(counted)});
    fault_.clear("the ledger can be read again");
  } catch (const std::exception& error) {
    fault_.raise(error.what());
  }
  due_at_ = std::min(due_at_, io::now() + std::max<Duration>(30s, (io::now() - began.instant) * 200));
  is_counting_ = false;
}

}  // namespace ebb::runtime
