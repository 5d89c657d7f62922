#pragma once

#include <set>

#include "ebb/engine/engine.hpp"

namespace ebb::engine {

// What shapes and tariffs cost, now and before.
class PriceList {
 public:
  explicit PriceList(Prices prices) : prices_(std::move(prices)) {}

  // Returns the points that are news.
  PricePoints merge(const std::string& entry, const std::string& name, const PricePoints& points);
  void take_feed(const std::string& entry, const event::Priced& feed);

  // Null if there has never been a price.
  [[nodiscard]] const std::shared_ptr<const cost::History>& find(std::string_view entry,
                                                                 std::string_view name) const;
  [[nodiscard]] std::optional<Price> at(std::string_view entry, std::string_view name, WallTime time) const;
  [[nodiscard]] Names names_starting(std::string_view entry, std::string_view start) const;
  // By which the shape is ranked; nothing until its feed has been tried.
  [[nodiscard]] std::optional<double> to_plan_with(const policy::Pool& pool, const policy::Shape& shape,
                                                   WallTime time) const;

 private:
  Prices prices_;
  std::set<std::pair<std::string, std::string>> tried_feeds_;
};

}  // namespace ebb::engine
