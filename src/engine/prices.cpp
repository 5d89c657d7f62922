#include "prices.hpp"

#include "ebb/cost/calendar.hpp"
#include "ebb/model/naming.hpp"

namespace ebb::engine {

PricePoints PriceList::merge(const std::string& entry, const std::string& name, const PricePoints& points) {
  auto& known = prices_[entry][name];
  if (known && known->has_all(points)) return {};
  auto history = known ? std::make_shared<cost::History>(*known) : std::make_shared<cost::History>();
  PricePoints news = history->merge(points);
  known = std::move(history);
  return news;
}

void PriceList::take_feed(const std::string& entry, const event::Priced& feed) {
  tried_feeds_.emplace(entry, feed.shape);
  if (feed.prices) prices_[entry][feed.shape] = feed.prices;
}

const std::shared_ptr<const cost::History>& PriceList::find(std::string_view entry,
                                                            std::string_view name) const {
  static const std::shared_ptr<const cost::History> none;
  const auto its = prices_.find(entry);
  if (its == prices_.end()) return none;
  const auto found = its->second.find(name);
  return found == its->second.end() ? none : found->second;
}

std::optional<Price> PriceList::at(std::string_view entry, std::string_view name, WallTime time) const {
  const auto& history = find(entry, name);
  return history ? history->at(cost::to_millis(time)) : std::nullopt;
}

Names PriceList::names_starting(std::string_view entry, std::string_view start) const {
  Names names;
  const auto its = prices_.find(entry);
  if (its == prices_.end()) return names;
  for (auto next = its->second.lower_bound(start);
       next != its->second.end() && next->first.starts_with(start); ++next)
    names.push_back(next->first);
  return names;
}

std::optional<double> PriceList::to_plan_with(const policy::Pool& pool, const policy::Shape& shape,
                                              WallTime time) const {
  // A shape whose feed has never given a price is chosen last, and never under a budget.
  constexpr double unknown_price = 1e12;
  const std::string& name = shape.priced_as.empty() ? shape.name : shape.priced_as;
  const auto price = at(entry_of(pool.name), name, time);
  if (price || !shape.price_feed || !shape.billed || pool.removed)
    return shape.price_factor * per_hour(price.value_or(0));
  return tried_feeds_.contains({std::string(entry_of(pool.name)), name}) ? std::optional(unknown_price)
                                                                         : std::nullopt;
}

}  // namespace ebb::engine
