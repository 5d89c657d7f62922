#include "ebb/model/hostlist.hpp"

#include <algorithm>

#include "ebb/model/failure.hpp"

namespace ebb {
namespace {

constexpr std::size_t max_digits = 9;
constexpr std::size_t max_name_length = 255;

void limit_names(std::size_t count) {
  if (count > max_hostlist_names) throw Failure("it names more than {} nodes", max_hostlist_names);
}

Names expand_ranges(std::string_view ranges) {
  Names numbers;
  for (const auto range : split(ranges, ',')) {
    const auto ends = split(range, '-');
    const auto from = trim(ends.front());
    const auto to = trim(ends.back());
    const bool valid = ends.size() <= 2 && is_digits(from) && is_digits(to) &&
                       std::max(from.size(), to.size()) <= max_digits;
    const auto first = to_integer(from).value_or(0);
    const auto last = to_integer(to).value_or(0);
    if (!valid || last < first) throw Failure("'{}' is not a range such as 1-16", excerpt(range));
    limit_names(numbers.size() + static_cast<std::size_t>(last - first + 1));
    for (auto number = first; number <= last; ++number) {
      numbers.push_back(fmt::format("{:0{}}", number, from.size()));
    }
  }
  return numbers;
}

Names combine(const Names& prefixes, const Names& suffixes) {
  limit_names(prefixes.size() * suffixes.size());
  Names names;
  for (const auto& prefix : prefixes) {
    for (const auto& suffix : suffixes) names.push_back(prefix + suffix);
  }
  return names;
}

// Expands the pattern at the front of `rest`, up to the next comma outside brackets.
Names expand_pattern(std::string_view& rest) {
  Names names{""};
  while (!rest.empty() && rest.front() != ',') {
    if (rest.front() == '[') {
      const auto close = rest.find(']');
      if (close == std::string_view::npos) throw Failure("a '[' is not closed");
      names = combine(names, expand_ranges(rest.substr(1, close - 1)));
      rest.remove_prefix(close + 1);
    } else {
      const auto raw = rest.substr(0, rest.find_first_of("[,"));
      const auto literal = trim(raw);
      const auto* bad = std::ranges::find_if(literal, [](unsigned char letter) {
        return std::isalnum(letter) == 0 && letter != '-' && letter != '_' && letter != '.';
      });
      if (bad != literal.end()) throw Failure("a node name cannot hold '{}'", printable({bad, 1}));
      for (auto& name : names) name += literal.substr(0, max_name_length + 1);
      rest.remove_prefix(raw.size());
    }
    if (names.front().size() > max_name_length) throw Failure("a name is too long");
  }
  if (names.front().empty() || names.front().starts_with('-')) throw Failure("a name is missing");
  return names;
}

struct Numbered {
  std::string_view stem;
  std::string_view digits;

  explicit Numbered(std::string_view name) : stem(name.substr(0, name.find_last_not_of("0123456789") + 1)) {
    if (name.size() - stem.size() > max_digits) stem = name;
    digits = name.substr(stem.size());
  }
};

}  // namespace

Names expand_hostlist(std::string_view hostlist) {
  Names names;
  std::string_view rest = trim(hostlist);
  try {
    while (!rest.empty()) {
      std::ranges::move(expand_pattern(rest), std::back_inserter(names));
      limit_names(names.size());
      if (!rest.empty()) rest.remove_prefix(1);
    }
  } catch (const Failure& failure) {
    throw Failure("'{}' is not a host list such as node-[1-16]: {}", excerpt(hostlist, 60), failure.what());
  }
  return names;
}

std::string compress_hostlist(const Names& names) {
  Names patterns;
  for (std::size_t i = 0; i < names.size();) {
    const std::size_t first = i;
    const auto stem = Numbered(names[i]).stem;
    Names ranges;
    while (i < names.size() && Numbered(names[i]).stem == stem && names[i] != stem) {
      const auto from = Numbered(names[i]).digits;
      auto to = from;
      for (auto next = to_integer(from).value_or(0) + 1;
           ++i < names.size() && names[i] == fmt::format("{}{:0{}}", stem, next, from.size()); ++next) {
        to = Numbered(names[i]).digits;
      }
      ranges.push_back(from == to ? std::string(from) : fmt::format("{}-{}", from, to));
    }
    i = std::max(i, first + 1);
    patterns.push_back(i - first == 1 ? names[first] : fmt::format("{}[{}]", stem, join(ranges, ",")));
  }
  return join(patterns, ",");
}

}  // namespace ebb
