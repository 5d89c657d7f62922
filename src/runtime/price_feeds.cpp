#include "price_feeds.hpp"

#include "ebb/cost/price_text.hpp"
#include "ebb/io/child.hpp"
#include "ebb/model/units.hpp"

namespace ebb::runtime {
namespace {

// For this long, a shape that has never had a price holds back the starts of its pool.
constexpr Duration longest_wait_for_a_file = 1s;
constexpr Duration longest_read = 1min;
// No start waits for more of them to be stored.
constexpr std::size_t points_in_a_commit = 2000;

Millis wall_now() { return cost::to_millis(io::moment().wall); }

}  // namespace

struct PriceFeeds::Feed {
  Key key;
  policy::PriceFeed rules;
  std::filesystem::path directory;
  std::string timezone;
  io::LoggedFault fault;
  std::uint64_t reads = 0;  // that have ended

  [[nodiscard]] std::string read_at_key() const {
    return fmt::format("prices read {} {}", key.first, key.second);
  }
};

void PriceFeeds::set_policy(const policy::Policy& policy) {
  const auto old_feeds = std::exchange(feeds_, {});
  for (const auto& pool : policy.pools) {
    for (const auto& shape : pool->shapes) {
      if (!shape.price_feed || !shape.billed) continue;
      const Key key{pool->name, shape.name};
      const auto old = old_feeds.find(key);
      feeds_[key] = std::make_shared<Feed>(
          Feed{key, *shape.price_feed, pool->file.parent_path(), policy.timezone,
               old == old_feeds.end() ? io::LoggedFault(pool->name, "price_failed") : old->second->fault});
      io::spawn(follow(feeds_[key]));
    }
  }
}

bool PriceFeeds::is_current(const std::shared_ptr<Feed>& feed) const {
  return feeds_.contains(feed->key) && feeds_.at(feed->key) == feed;
}

Task<> PriceFeeds::follow(std::shared_ptr<Feed> feed) {
  while (is_current(feed)) {
    if (feed->rules.file) io::spawn(give_up_waiting(feed));
    try {
      co_await read(feed);
    } catch (const std::exception& error) {
      if (is_current(feed)) report(*feed, error.what());
    }
    ++feed->reads;
    co_await io::sleep_for(feed->rules.every);
  }
}

Task<> PriceFeeds::give_up_waiting(std::shared_ptr<Feed> feed) {
  const std::uint64_t reads = feed->reads;
  co_await io::sleep_for(longest_wait_for_a_file);
  if (feed->reads != reads) co_return;
  runtime_.send({feed->key.first, engine::event::Priced{feed->key.second, nullptr}});
  co_await io::sleep_for(longest_read);
  if (feed->reads == reads && is_current(feed)) report(*feed, "reading the file does not end");
}

Task<> PriceFeeds::read(std::shared_ptr<Feed> feed) {
  const policy::PriceFeed& rules = feed->rules;
  const std::string name = rules.file ? rules.file->string() : "the output of " + rules.command[0];
  io::Exit exit;
  io::Command command{.arguments = rules.command,
                      .directory = feed->directory,
                      .timeout = longest_read,
                      .output_limit = cost::max_price_bytes};
  if (!rules.file) exit = co_await io::run_successfully(std::move(command));

  auto old = runtime_.engine().prices(feed->key.first, feed->key.second);
  std::shared_ptr<cost::History> merged;
  std::vector<PricePoints> news;
  const std::function<void()> merge = [&] {
    const std::string text =
        rules.file ? policy::read_file(*rules.file, cost::max_price_bytes) : std::move(exit.output);
    merged = old ? std::make_shared<cost::History>(*old) : std::make_shared<cost::History>();
    for (const auto& point :
         merged->merge(cost::read_prices(text, name, rules, cost::Calendar(feed->timezone)))) {
      if (news.empty() || news.back().size() == points_in_a_commit) news.emplace_back();
      news.back().insert(point);
    }
    if (!merged->at(0)) throw Failure("{} holds no price", name);
    if (news.empty()) merged.reset();
  };
  co_await io::on_another_thread(merge);
  if (!is_current(feed)) co_return;
  runtime_.send({feed->key.first, engine::event::Priced{feed->key.second, merged}});
  runtime_.store().set_setting(feed->read_at_key(), std::to_string(wall_now()));
  feed->fault.clear(fmt::format("the prices of {} can be read again", feed->key.second));
  for (auto& points : news) {
    runtime_.store().add_prices(feed->key.first, feed->key.second, std::move(points));
    co_await runtime_.stored();
  }
  if (!news.empty()) ledger_count_.count_soon();
  // Even to free a long history takes its time.
  const std::function<void()> release = [&] { old.reset(); };
  co_await io::on_another_thread(release);
}

void PriceFeeds::report(Feed& feed, std::string_view problem) {
  const auto prices = runtime_.engine().prices(feed.key.first, feed.key.second);
  const auto last = prices ? prices->at(wall_now()) : std::nullopt;
  const auto read_at = to_integer(runtime_.store().setting(feed.read_at_key()).value_or(""));
  const std::string age =
      read_at ? fmt::format(", last read {} ago", format_duration((wall_now() - *read_at) * 1ms)) : "";
  feed.fault.raise(
      fmt::format("cannot read the prices of {}: {}; {}", feed.key.second, problem,
                  last ? fmt::format("keeping {} an hour{}", per_hour(*last), age) : "it has no price yet"));
  runtime_.send({feed.key.first, engine::event::Priced{feed.key.second, nullptr}});
}

Names PriceFeeds::problems(const std::string& entry) const {
  Names all;
  for (const auto& [key, feed] : feeds_) {
    if (key.first == entry && feed->fault) all.push_back(feed->fault.message());
  }
  return all;
}

}  // namespace ebb::runtime
