#include "ebb/cost/price_text.hpp"

#include <array>
#include <set>

#include <nlohmann/json.hpp>

#include "cost/csv.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::cost {
namespace {

struct PriceRow {
  std::size_t line;
  std::string time;
  std::string price;
  std::array<std::string, 3> series;  // its instance type, zone and product, where the file tells them
};

struct PriceTable {
  std::vector<PriceRow> rows;
  char separator = ',';
};

PriceTable read_csv(std::string_view text, const std::string& name) {
  const Names times{"time", "timestamp"};
  const Names prices{"price", "spotprice"};
  Csv csv(text, name, {times, prices});
  const auto time = csv.column(times);
  const auto price = csv.column(prices);
  const std::array series{csv.column({"instancetype"}), csv.column({"zone", "availabilityzone"}),
                          csv.column({"product", "productdescription"})};
  PriceTable table{{}, csv.separator()};
  while (csv.next()) {
    const auto is_sum = [&](std::size_t column) { return lower(csv.cell(column)).starts_with("total"); };
    if (!is_sum(0) && !is_sum(*time))
      table.rows.push_back({csv.line(),
                            csv.cell(time),
                            bare_number(csv.cell(price)),
                            {csv.cell(series[0]), csv.cell(series[1]), csv.cell(series[2])}});
  }
  return table;
}

PriceTable read_aws_json(std::string_view text) {
  const auto reply = nlohmann::json::parse(text);
  PriceTable table;
  for (const auto& entry : reply.at("SpotPriceHistory")) {
    const auto& price = entry.at("SpotPrice");
    table.rows.push_back({1,
                          entry.at("Timestamp"),
                          price.is_number() ? price.dump() : price.get<std::string>(),
                          {entry.value("InstanceType", ""), entry.value("AvailabilityZone", ""),
                           entry.value("ProductDescription", "")}});
  }
  return table;
}

// The fields come in the order of their names, and newer releases add the zone's id as the second.
PriceTable read_aws_text(std::string_view text) {
  PriceTable table;
  std::size_t number = 0;
  for (const auto line : split(text, '\n')) {
    ++number;
    const auto fields = split(trim(line), '\t');
    if (fields[0] != "SPOTPRICEHISTORY") continue;
    if (fields.size() < 6) throw Failure("line {} is cut short", number);
    const auto from_end = [&](std::size_t place) { return std::string(fields[fields.size() - place]); };
    table.rows.push_back(
        {number, from_end(1), from_end(2), {from_end(4), std::string(fields[1]), from_end(3)}});
  }
  return table;
}

void keep_one_series(std::vector<PriceRow>& rows, const policy::PriceFeed& feed) {
  std::size_t part = 0;
  for (const auto& [key, wanted] : {std::pair("instance_type", feed.instance_type),
                                    std::pair("zone", feed.zone), std::pair("product", feed.product)}) {
    std::set<std::string> found;
    std::erase_if(rows, [&](const PriceRow& row) {
      return *found.insert(row.series.at(part)).first != wanted && !wanted.empty();
    });
    ++part;
    if (found.empty() || (wanted.empty() ? found.size() == 1 : !rows.empty())) continue;
    if (found == std::set<std::string>{""})
      throw Failure("`{}` is set, but the file has no such column", key);
    throw Failure("set `{}` to one of {}", key, excerpt(join({found.begin(), found.end()}, ", ")));
  }
}

PricePoints points_of(const PriceTable& table, const std::string& name, const Calendar& calendar) {
  // What one row proves holds for the others.
  std::set<DateOrder> orders;
  Names prices;
  for (const auto& row : table.rows) {
    orders.insert(Calendar::order_of(row.time));
    prices.push_back(row.price);
  }
  orders.erase(DateOrder::unknown);
  const char mark = decimal_mark_among(prices, table.separator);
  PricePoints points;
  for (const auto& row : table.rows) {
    try {
      const Millis time = calendar.parse(row.time, orders.size() == 1 ? *orders.begin() : DateOrder::unknown);
      points[time] = price_in(row.price, mark);
    } catch (const Failure& failure) {
      throw Failure("{}:{}: {}", name, row.line, failure.what());
    }
  }
  return points;
}

}  // namespace

PricePoints read_prices(std::string_view text, const std::string& name, const policy::PriceFeed& feed,
                        const Calendar& calendar) {
  if (text.size() > max_price_bytes) throw Failure("{}:1: it is larger than 32MiB", name);
  text = without_bom(text);
  if (text.contains('\0')) throw Failure("{}:1: it is not UTF-8 text; save it as CSV UTF-8", name);
  const bool is_json = trim(text).starts_with('{');
  const bool is_from_aws = is_json || contains(text, "SPOTPRICEHISTORY\t");
  PriceTable table = is_from_aws ? PriceTable() : read_csv(text, name);
  try {
    if (is_from_aws) table = is_json ? read_aws_json(text) : read_aws_text(text);
    keep_one_series(table.rows, feed);
  } catch (const std::exception& error) {
    throw Failure("{}:1: {}", name, excerpt(error.what(), 300));
  }
  return points_of(table, name, calendar);
}

}  // namespace ebb::cost
