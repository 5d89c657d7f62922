#include "ebb/model/text.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include <boost/locale/utf.hpp>
#include <fmt/format.h>

namespace ebb {
namespace {

constexpr std::string_view blanks = " \t\r\n";

template <class Number>
std::optional<Number> parse_whole(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t swapped = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({swapped, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// The second set of control characters, line separators, and the marks that change the direction of text.
bool steers_display(std::uint32_t letter) {
  return (letter >= 0x80 && letter <= 0x9f) || letter == 0x61c || letter == 0x200e || letter == 0x200f ||
         (letter >= 0x2028 && letter <= 0x202e) || (letter >= 0x2066 && letter <= 0x2069);
}

}  // namespace

std::string_view trim(std::string_view text) {
  // Several times quicker than find_first_not_of, and the readers of large replies spend their time here.
  const auto is_blank = [](char letter) {
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
  };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::string upper(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string_view> lines(std::string_view text) {
  auto result = split(text, '\n');
  std::erase_if(result, [](std::string_view line) { return trim(line).empty(); });
  for (auto& line : result) {
    if (line.ends_with('\r')) line.remove_suffix(1);
  }
  return result;
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> result;
  for (text = trim(text); !text.empty(); text = trim(text.substr(result.back().size()))) {
    result.push_back(text.substr(0, text.find_first_of(blanks)));
  }
  return result;
}

std::string join(const Names& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

bool contains(std::string_view text, std::string_view part) { return text.contains(part); }

bool contains(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::optional<std::int64_t> to_integer(std::string_view text) { return parse_whole<std::int64_t>(text); }

std::optional<double> to_number(std::string_view text) {
  const auto value = parse_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  using Utf8 = boost::locale::utf::utf_traits<char>;
  std::string result;
  result.reserve(text.size());
  for (auto next = text.begin(); next != text.end();) {
    const auto first = next;
    const auto letter = Utf8::decode(next, text.end());
    if (letter == boost::locale::utf::illegal || letter == boost::locale::utf::incomplete) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(*first));
      next = std::next(first);
    } else if (letter < 0x20 || letter == 0x7f) {
      result += ' ';
    } else if (steers_display(letter)) {
      result += fmt::format("\\u{:04x}", letter);
    } else {
      result.append(first, next);
    }
  }
  return result;
}

std::string excerpt(std::string_view text, std::size_t limit) {
  text = trim(text);
  if (text.size() <= limit) return printable(text);
  while (limit > 0 && (text[limit] & 0xc0) == 0x80) --limit;  // not inside a UTF-8 sequence
  return printable(text.substr(0, limit)) + "...";
}

std::string last_line(std::string_view text) {
  text = trim(text);
  return excerpt(text.substr(text.rfind('\n') + 1), 300);
}

std::optional<std::string> closest(std::string_view word, const Names& candidates) {
  constexpr std::size_t longest_word = 64;
  const std::string typed = lower(word.substr(0, longest_word));
  std::optional<std::string> best;
  std::size_t best_distance = std::max<std::size_t>(2, typed.size() / 3) + 1;
  for (const auto& candidate : candidates) {
    const bool extends = typed.size() > 2 && (candidate.starts_with(typed) || typed.starts_with(candidate));
    const auto distance = std::min<std::size_t>(edit_distance(typed, candidate), extends ? 2 : longest_word);
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string digest(std::string_view text, std::size_t length) {
  // FNV-1a. Running workers carry these digests in their names, so the function must never change.
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  constexpr std::string_view alphabet = "bcdfghjklmnpqrstvwxz123456789";  // spells no words
  std::string result;
  for (; result.size() < length; hash /= alphabet.size()) result += alphabet[hash % alphabet.size()];
  return result;
}

}  // namespace ebb
