#include "cost/csv.hpp"

#include <algorithm>
#include <set>

#include <boost/algorithm/string/erase.hpp>
#include <boost/tokenizer.hpp>

#include "ebb/model/failure.hpp"

namespace ebb::cost {
namespace {

Names cells_of(std::string_view line, char separator) {
  const std::string text(line);
  Names cells;
  for (const auto& cell : boost::tokenizer(text, boost::escaped_list_separator<char>("", {separator}, "\"")))
    cells.emplace_back(trim(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

std::string plain_name(std::string_view heading) {
  std::string name = lower(heading);
  std::erase_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return name;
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

}  // namespace

Csv::Csv(std::string_view text, std::string name, const std::vector<Names>& required)
    : rest_(text), name_(std::move(name)), line_end_(contains(text, "\n") ? '\n' : '\r') {
  while (!rest_.empty()) {
    const std::string_view line = rest_.substr(0, rest_.find(line_end_));
    rest_.remove_prefix(std::min(rest_.size(), line.size() + 1));
    ++lines_taken_;
    for (const char separator : {',', ';', '\t', '|'}) {
      separator_ = separator;
      header_ = cells_of(line, separator);
      std::ranges::transform(header_, header_.begin(), plain_name);
      if (std::ranges::all_of(required, [&](const Names& names) { return column(names).has_value(); }))
        return;
    }
  }
  Names wanted;
  for (const auto& names : required) wanted.push_back(names.front());
  throw Failure("{}:1: no line names the columns {}", name_, join(wanted, " and "));
}

std::optional<std::size_t> Csv::column(const Names& names) const {
  for (const auto& name : names) {
    if (const auto found = std::ranges::find(header_, name); found != header_.end())
      return found - header_.begin();
  }
  return std::nullopt;
}

// A quoted cell may hold line ends. A quote within a cell, as for inches, opens nothing.
std::string_view Csv::take_record() {
  line_ = ++lines_taken_;
  std::size_t end = 0;
  for (bool is_quoted = false; end < rest_.size() && (is_quoted || rest_[end] != line_end_); ++end) {
    if (rest_[end] == '"')
      is_quoted = !is_quoted && (end == 0 || rest_[end - 1] == separator_ || rest_[end - 1] == '"');
    if (rest_[end] == line_end_) ++lines_taken_;
    if (is_quoted && end + 1 == rest_.size()) throw Failure("{}:{}: a quote is never closed", name_, line_);
  }
  const std::string_view record = rest_.substr(0, end);
  rest_.remove_prefix(std::min(rest_.size(), end + 1));
  return record;
}

bool Csv::next() {
  while (!rest_.empty()) {
    cells_ = cells_of(take_record(), separator_);
    if (cells_.empty() || cells_[0].starts_with('#')) continue;
    if (cells_.size() > header_.size())
      throw Failure("{}:{}: the row has more cells than the header; quote a price with a decimal comma",
                    name_, line_);
    return true;
  }
  return false;
}

const std::string& Csv::cell(std::optional<std::size_t> column) const {
  static const std::string none;
  return column && *column < cells_.size() ? cells_[*column] : none;
}

std::string bare_number(std::string text) {
  for (const char* sign : {"$", "\u20ac", "\u00a3", "\u00a0", "\u202f"}) boost::erase_all(text, sign);
  return std::string(trim(text));
}

char decimal_mark_among(const Names& numbers, char separator) {
  std::set<char> marks;
  for (const auto& number : numbers) marks.insert(decimal_mark_of(number));
  marks.erase(0);
  if (marks.size() == 1) return *marks.begin();
  const auto has_comma = [](const std::string& number) { return contains(number, ","); };
  return separator != ',' && std::ranges::any_of(numbers, has_comma) ? ',' : '.';
}

Price price_in(std::string text, char decimal_mark) {
  char mark = decimal_mark_of(text);
  if (const auto at = text.find_first_of(".,"); mark == 0 && at != std::string::npos) {
    if (text[at] != decimal_mark && text.find_first_not_of("0123456789.,") == std::string::npos) {
      throw Failure("'{0}' could be {1}.{2} or {1}{2}; write one of those with a decimal '{3}'",
                    excerpt(text), text.substr(0, at), text.substr(at + 1), decimal_mark);
    }
    mark = decimal_mark;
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

}  // namespace ebb::cost
