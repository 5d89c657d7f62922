#include "spot_prices.hpp"

#include "ebb/cost/calendar.hpp"

namespace ebb::ec2 {
namespace {

// How late a price may be published and still correct the past.
constexpr Duration longest_delay = 6h;

std::string tariff_name(const auto& place) {
  return fmt::format("@{} {} {}", place.type, place.zone, place.product);
}

}  // namespace

Task<> SpotPrices::follow(Client* client, const Inventory* inventory, Duration every) {
  const Moment now = io::moment();
  for (const auto& [id, known] : inventory->all()) {
    const Instance& instance = known.instance;
    if (instance.product.empty()) continue;
    Market& market =
        markets_.try_emplace(tariff_name(instance), instance.type, instance.product, instance.launched_at)
            .first->second;
    market.used_at = now.instant;
    if (!market.was_asked_for) market.needed_from = std::min(market.needed_from, instance.launched_at);
  }
  std::erase_if(markets_,
                [&](const auto& entry) { return entry.second.used_at + longest_delay < now.instant; });
  const bool has_news =
      std::ranges::any_of(markets_, [](const auto& entry) { return !entry.second.was_asked_for; });
  if (markets_.empty() || (!has_news && now.instant < asked_at_ + every)) co_return;

  std::set<std::string> types;
  std::set<std::string> products;
  Millis from = cost::to_millis(now.wall);
  const auto asked = markets_;
  for (const auto& [name, market] : asked) {
    types.insert(market.type);
    products.insert(market.product);
    from = std::min(from, market.needed_from);
  }
  // The reply also has the price that held at that time.
  Query query{{"StartTime", time_text(std::max(from, cost::to_millis(now.wall - 89 * 24h)))},
              {"MaxResults", "1000"}};
  add_list(query, "InstanceType", Names(types.begin(), types.end()));
  add_list(query, "ProductDescription", Names(products.begin(), products.end()));
  const auto prices =
      co_await client->all_pages("DescribeSpotPriceHistory", std::move(query), read_spot_prices);
  std::map<std::string, PricePoints> points;
  for (const auto& price : prices) points[tariff_name(price)][price.from] = price.price;
  asked_at_ = now.instant;
  for (auto& [name, market] : markets_) {
    if (!asked.contains(name)) continue;
    market.was_asked_for = true;
    if (!points.contains(name)) continue;
    market.tariff = std::make_shared<Tariff>(name, std::move(points[name]));
    market.needed_from = std::max(market.needed_from, cost::to_millis(now.wall - longest_delay));
  }
}

std::shared_ptr<const Tariff> SpotPrices::tariff_of(const Instance& instance) const {
  const auto found = markets_.find(tariff_name(instance));
  return found == markets_.end() ? nullptr : found->second.tariff;
}

std::vector<Tariff> SpotPrices::all() const {
  std::vector<Tariff> tariffs;
  for (const auto& [name, market] : markets_) {
    if (market.tariff) tariffs.push_back(*market.tariff);
  }
  return tariffs;
}

}  // namespace ebb::ec2
