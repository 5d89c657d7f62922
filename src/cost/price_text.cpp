#include "ebb/cost/price_text.hpp"

#include <algorithm>
#include <set>

#include <boost/algorithm/string/erase.hpp>
#include <boost/tokenizer.hpp>
#include <nlohmann/json.hpp>

#include "ebb/model/failure.hpp"

namespace ebb::cost {
namespace {

struct PriceRow {
  std::size_t line;
  std::string time;
  std::string price;
};

Names cells_of(std::string_view line, char separator) {
  const std::string text(line);
  Names cells;
  for (const auto& cell : boost::tokenizer(text, boost::escaped_list_separator<char>("", {separator}, "\"")))
    cells.emplace_back(trim(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

struct Header {
  char separator;
  std::size_t time;
  std::size_t price;
  std::size_t width;
};

std::optional<Header> header_in(std::string_view line) {
  for (const char separator : {',', ';', '\t', '|'}) {
    const Names cells = cells_of(lower(line), separator);
    const auto position = [&](const char* name) {
      return static_cast<std::size_t>(std::ranges::find(cells, name) - cells.begin());
    };
    if (contains(cells, "time") && contains(cells, "price"))
      return Header{separator, position("time"), position("price"), cells.size()};
  }
  return std::nullopt;
}

// The mark that this number proves to be the decimal one, or 0. "1,234" proves nothing.
char decimal_mark_of(std::string_view number) {
  const auto last = number.find_last_of(".,");
  if (last == std::string_view::npos) return 0;
  const char mark = number[last];
  const auto first = number.find_first_of(".,");
  if (first != last) return number[first] != mark ? mark : static_cast<char>('.' + ',' - mark);
  return number.size() - last == 4 && last >= 1 && last <= 3 && number[0] != '0' ? '\0' : mark;
}

// `usual` is the file's decimal mark.
Price price_in(std::string text, char usual) {
  char mark = decimal_mark_of(text);
  if (const auto at = text.find_first_of(".,"); mark == 0 && at != std::string::npos) {
    if (text[at] != usual && text.find_first_not_of("0123456789.,") == std::string::npos) {
      throw Failure("'{0}' could be {1}.{2} or {1}{2}; write one of those with a decimal '{3}'",
                    excerpt(text), text.substr(0, at), text.substr(at + 1), usual);
    }
    mark = usual;
  }
  // Only a mark between groups of three digits is a thousands separator.
  for (std::size_t at = text.size(); at-- > 1;) {
    const auto group = text.substr(at + 1, text.find_first_of(".,", at + 1) - at - 1);
    if (text[at] == '.' + ',' - mark && group.size() == 3 && is_digits(group)) text[at] = '_';
  }
  std::erase(text, '_');
  std::ranges::replace(text, mark, '.');
  return parse_price(text);
}

PricePoints read_csv(std::string_view text, const std::string& name, const Calendar& calendar) {
  std::optional<Header> header;
  std::vector<PriceRow> rows;
  std::size_t number = 0;
  for (const auto line : split(text, contains(text, "\n") ? '\n' : '\r')) {
    ++number;
    if (!header) {
      header = header_in(line);
      continue;
    }
    Names cells = cells_of(line, header->separator);
    if (cells.empty() || cells[0].starts_with('#')) continue;
    if (cells.size() > header->width)
      throw Failure("{}:{}: the row has more cells than the header; quote a price with a decimal comma", name,
                    number);
    cells.resize(header->width);
    rows.push_back({number, cells[header->time], cells[header->price]});
  }
  if (!header) throw Failure("{}:1: no line names the columns time and price", name);

  // What one row proves holds for the others.
  std::set<DateOrder> orders;
  std::set<char> marks;
  for (auto& row : rows) {
    // Currency signs, and the spaces that some locales put between thousands.
    for (const char* sign : {"$", "\u20ac", "\u00a3", "\u00a0", "\u202f"}) boost::erase_all(row.price, sign);
    row.price = std::string(trim(row.price));
    orders.insert(Calendar::order_of(row.time));
    marks.insert(decimal_mark_of(row.price));
  }
  orders.erase(DateOrder::unknown);
  marks.erase(0);
  const auto has_comma = [](const PriceRow& row) { return contains(row.price, ","); };
  if (marks.size() != 1)
    marks = {header->separator != ',' && std::ranges::any_of(rows, has_comma) ? ',' : '.'};

  PricePoints points;
  for (const auto& row : rows) {
    try {
      const Millis time = calendar.parse(row.time, orders.size() == 1 ? *orders.begin() : DateOrder::unknown);
      points[time] = price_in(row.price, *marks.begin());
    } catch (const Failure& failure) {
      throw Failure("{}:{}: {}", name, row.line, failure.what());
    }
  }
  return points;
}

PricePoints read_aws(std::string_view text, const policy::PriceFeed& feed, const Calendar& calendar) {
  const auto reply = nlohmann::json::parse(text);
  std::vector<const nlohmann::json*> entries;
  for (const auto& entry : reply.at("SpotPriceHistory")) entries.push_back(&entry);
  for (const auto& [field, key, wanted] : {std::tuple("InstanceType", "instance_type", feed.instance_type),
                                           std::tuple("AvailabilityZone", "zone", feed.zone),
                                           std::tuple("ProductDescription", "product", feed.product)}) {
    std::set<std::string> found;
    std::erase_if(entries, [&, field = field, &wanted = wanted](const nlohmann::json* entry) {
      return *found.insert(entry->value(field, "")).first != wanted && !wanted.empty();
    });
    if (!found.empty() && (wanted.empty() ? found.size() > 1 : entries.empty())) {
      throw Failure("set `{}` to one of {}", key, excerpt(join({found.begin(), found.end()}, ", ")));
    }
  }
  PricePoints points;
  for (const auto* entry : entries) {
    const auto& price = entry->at("SpotPrice");
    points[calendar.parse(entry->at("Timestamp").get<std::string>())] =
        parse_price(price.is_number() ? price.dump() : price.get<std::string>());
  }
  return points;
}

}  // namespace

PricePoints read_prices(std::string_view text, const std::string& name, const policy::PriceFeed& feed,
                        const Calendar& calendar) {
  if (text.size() > max_price_bytes) throw Failure("{}:1: it is larger than 32MiB", name);
  text = without_bom(text);
  if (text.contains('\0')) throw Failure("{}:1: it is not UTF-8 text; save it as CSV UTF-8", name);
  if (!trim(text).starts_with('{')) return read_csv(text, name, calendar);
  try {
    return read_aws(text, feed, calendar);
  } catch (const std::exception& error) {
    throw Failure("{}:1: {}", name, excerpt(error.what(), 300));
  }
}

}  // namespace ebb::cost
