#include "ledger_count.hpp"

namespace ebb::runtime {

void LedgerCount::set_timezone(std::string timezone) {
  timezone_ = std::move(timezone);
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
  // With a copy of the path, as the daemon may exit while the other thread still reads.
  const std::function<void()> read = [&, database = database_] {
    if (!exists(database)) return;  // as in a dry run
    query.since = calendar.start_of_month(now);
    for (const auto& row : store::read_costs(database, query))
      counted.spent[row.key].this_month = to_amount(row.cost());
    query.since = calendar.start_of_day(now);
    for (const auto& row : store::read_costs(database, query))
      counted.spent[row.key].today = to_amount(row.cost());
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
