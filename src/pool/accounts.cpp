#include "ebb/pool/accounts.hpp"

#include "ebb/cost/price_text.hpp"
#include "ebb/io/child.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"
#include "ebb/policy/reader.hpp"

namespace ebb::pool {
namespace {

constexpr double warning_share = 0.8;
// A shape whose feed has never given a price is chosen last, and never under a budget.
constexpr double unknown_price = 1e12;

Millis wall_now() { return cost::to_millis(io::moment().wall); }

}  // namespace

struct Accounts::Feed {
  store::Prices::key_type key;
  policy::PriceFeed rules;
  std::filesystem::path directory;
  io::Fault fault;
  bool tried = false;
};

Accounts::Accounts(store::Store& store, std::filesystem::path database)
    : store_(store), database_(std::move(database)), prices_(store.prices()) {}

void Accounts::set_policy(const policy::Policy& policy) {
  budget_ = policy.budget;
  has_budgets_ = budget_.has_value();
  if (std::exchange(timezone_, policy.timezone) != timezone_) counted_day_ = 0;
  const auto old_feeds = std::exchange(feeds_, {});
  for (const auto& pool : policy.pools) {
    has_budgets_ = has_budgets_ || pool->budget;
    for (const auto& shape : pool->shapes) {
      const store::Prices::key_type key{pool->name, shape.name};
      if (shape.price_feed && shape.billed) {
        const auto old = old_feeds.find(key);
        const auto feed = feeds_[key] = std::make_shared<Feed>(
            Feed{key, *shape.price_feed, pool->file.parent_path(),
                 old == old_feeds.end() ? io::Fault(pool->name, "price_failed") : old->second->fault});
        io::spawn(follow(this, feed));
        continue;
      }
      const Price wanted = shape.billed ? shape.price.value_or(0) : 0;
      const auto current = price(pool->name, shape.name);
      if (current != wanted && (current || wanted > 0)) merge(key, {{wall_now(), wanted}});
    }
  }
  tick();
}

void Accounts::merge(const store::Prices::key_type& key, const cost::PricePoints& points) {
  cost::PricePoints news = prices_[key].merge(points);
  if (news.empty()) return;
  store_.add_prices(key.first, key.second, std::move(news));
  recount_at_ = std::min(recount_at_, io::now());
}

Task<> Accounts::follow(Accounts* self, std::shared_ptr<Feed> feed) {
  const policy::PriceFeed& rules = feed->rules;
  const std::string read_at_key = fmt::format("prices read {} {}", feed->key.first, feed->key.second);
  while (self->feeds_.contains(feed->key) && self->feeds_[feed->key] == feed) {
    try {
      std::string text;
      if (rules.file) {
        text = policy::read_file(*rules.file, cost::max_price_bytes);
      } else {
        io::Command command{.arguments = rules.command,
                            .directory = feed->directory,
                            .timeout = 1min,
                            .output_limit = cost::max_price_bytes};
        io::Exit exit = co_await io::run_successfully(std::move(command));
        text = std::move(exit.output);
      }
      const std::string name = rules.file ? rules.file->string() : "the output of " + rules.command[0];
      self->merge(feed->key, cost::read_prices(text, name, rules, cost::Calendar(self->timezone_)));
      if (!self->price(feed->key.first, feed->key.second)) throw Failure("{} holds no price", name);
      self->store_.set_setting(read_at_key, std::to_string(wall_now()));
      feed->fault.clear(fmt::format("the prices of {} can be read again", feed->key.second));
    } catch (const std::exception& error) {
      const auto last = self->price(feed->key.first, feed->key.second);
      const auto read_at = to_integer(self->store_.setting(read_at_key).value_or(""));
      const std::string age =
          read_at ? fmt::format(", last read {} ago", format_duration((wall_now() - *read_at) * 1ms)) : "";
      feed->fault.raise(fmt::format(
          "cannot read the prices of {}: {}; {}", feed->key.second, error.what(),
          last ? fmt::format("keeping {} an hour{}", per_hour(*last), age) : "it has no price yet"));
    }
    feed->tried = true;
    self->store_.flush();
    self->changed_();
    co_await io::sleep_for(rules.every);
  }
}

std::optional<Price> Accounts::price(const std::string& pool, const std::string& shape) const {
  const auto found = prices_.find({std::string(entry_of(pool)), shape});
  return found == prices_.end() ? std::nullopt : found->second.at(wall_now());
}

void Accounts::tick() {
  carry_forward();
  if (cost::Calendar(timezone_).start_of_day(wall_now()) != counted_day_)
    recount_at_ = std::min(recount_at_, io::now() + 1s);
  if (!recounting_ && io::now() >= recount_at_) {
    recounting_ = true;
    io::spawn(recount());
  }
  // A budget can run out, and a price change, while nothing else happens.
  if (has_budgets_ || !feeds_.empty()) changed_();
}

void Accounts::carry_forward() {
  const double hours = to_seconds(io::now() - carried_to_) / 3600;
  carried_to_ = io::now();
  for (auto& [pool, spent] : spending_) {
    spent.today += spent.per_hour * hours;
    spent.this_month += spent.per_hour * hours;
  }
}

Task<> Accounts::recount() {
  store_.flush();
  const Instant began = io::now();
  const cost::Calendar calendar(timezone_);
  cost::Query query{.now = wall_now(), .timezone = timezone_};
  cost::Rows month;
  cost::Rows day;
  // A copy, as the daemon may exit while the other thread still reads.
  const std::filesystem::path database = database_;
  const std::function<void()> read = [&] {
    if (!exists(database)) return;  // as in a dry run
    query.since = calendar.start_of_month(query.now);
    month = store::read_costs(database, query);
    query.since = calendar.start_of_day(query.now);
    day = store::read_costs(database, query);
  };
  recount_at_ = never;
  try {
    co_await io::on_another_thread(read);
    // A ledger that cannot be written lacks the latest lives, so the running figures are the better ones.
    if (store_.problem().empty() || counted_day_ != calendar.start_of_day(query.now)) {
      for (auto& [pool, spent] : spending_) spent = {spent.per_hour};
      for (const auto& row : month) spending_[row.key].this_month = to_amount(row.cost());
      for (const auto& row : day) spending_[row.key].today = to_amount(row.cost());
      carried_to_ = began;
    }
    counted_day_ = calendar.start_of_day(query.now);
    ledger_fault_.clear("the ledger can be read again");
  } catch (const std::exception& error) {
    ledger_fault_.raise(error.what());
  }
  recount_at_ = std::min(recount_at_, io::now() + std::max<Duration>(30s, (io::now() - began) * 200));
  recounting_ = false;
  changed_();
}

void Accounts::note(const plan::Fleet& fleet) {
  std::map<std::string_view, int> counts;
  for (const auto& [name, worker] : fleet.workers())
    counts[worker.shape] += worker.state != WorkerState::gone ? 1 : 0;
  double rate = 0;
  for (const auto& [shape, count] : counts)
    rate += count * per_hour(price(fleet.policy().name, std::string(shape)).value_or(0));
  plan::Spending& spent = spending_[fleet.policy().name];
  if (spent.per_hour == rate) return;
  carry_forward();
  spent.per_hour = rate;
}

void Accounts::forget(const std::string& pool) { spending_[pool].per_hour = 0; }

plan::Spending Accounts::spending(const std::string& name) const {
  const double hours = to_seconds(io::now() - carried_to_) / 3600;
  plan::Spending sum;
  for (auto entry = spending_.lower_bound(name); entry != spending_.end() && entry->first.starts_with(name);
       ++entry) {
    const auto& [pool, spent] = *entry;
    if (!name.empty() && pool != name && entry_of(pool) != name) continue;
    sum.per_hour += spent.per_hour;
    sum.today += spent.today + spent.per_hour * hours;
    sum.this_month += spent.this_month + spent.per_hour * hours;
  }
  return sum;
}

std::vector<plan::Cap> Accounts::limits_in(const std::optional<policy::Budget>& budget,
                                           const std::string& name) const {
  std::vector<plan::Cap> all;
  if (budget) plan::add_caps(*budget, name.empty() ? "the overall" : "the pool's", spending(name), all);
  return all;
}

std::vector<plan::Cap> Accounts::own_limits(const policy::Pool& pool) const {
  return limits_in(pool.budget, std::string(entry_of(pool.name)));
}

std::vector<plan::Cap> Accounts::limits(const policy::Pool& pool) const {
  std::vector<plan::Cap> all = own_limits(pool);
  std::ranges::move(overall_limits(), std::back_inserter(all));
  return all;
}

plan::Finances Accounts::finances(const policy::Pool& pool) const {
  plan::Finances finances;
  for (const auto& shape : pool.shapes) {
    const auto feed = feeds_.find({std::string(entry_of(pool.name)), shape.name});
    const auto known = price(pool.name, shape.name);
    const bool is_fed = feed != feeds_.end();
    finances.prices.push_back(known || !is_fed ? per_hour(known.value_or(0)) : unknown_price);
    finances.known = finances.known && (known || !is_fed || feed->second->tried);
  }
  const auto caps = limits(pool);
  finances.known = finances.known && (counted_day_ != 0 || std::ranges::all_of(caps, &plan::Cap::is_rate));
  plan::impose(caps, finances);
  return finances;
}

std::vector<Notice> Accounts::notices(const policy::Pool& pool) const {
  std::vector<Notice> all;
  for (const auto& limit : limits(pool)) {
    if (!limit.is_rate() && limit.used >= limit.amount) {
      all.push_back({"spent " + limit.label,
                     limit.label + " is spent; no worker starts, and the others stop as their work ends"});
    } else if (limit.used >= warning_share * limit.amount && limit.used > 0) {
      all.push_back({"nearly " + limit.label,
                     fmt::format("over 80% of {} is used: {}", limit.label, format_amount(limit.used))});
    }
  }
  return all;
}

Names Accounts::problems(const policy::Pool& pool) const {
  Names all;
  for (const auto& [key, feed] : feeds_) {
    if (key.first == pool.name && feed->fault) all.push_back(feed->fault.message());
  }
  return all;
}

std::optional<double> Accounts::cost_of(const std::string& pool, const WorkerChange& gone) const {
  const auto found = prices_.find({std::string(entry_of(pool)), gone.worker.shape});
  if (found == prices_.end()) return std::nullopt;
  if (gone.phase == Phase::queued) return 0;
  const Moment now = io::moment();
  const Instant began = gone.worker.requested_at;
  return to_amount(
      found->second.cost(cost::to_millis(now.wall_of(began)),
                         cost::to_millis(now.wall_of(std::max(gone.at, began + gone.worker.minimum)))));
}

}  // namespace ebb::pool
