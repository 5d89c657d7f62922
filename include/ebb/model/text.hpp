#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ebb {

using Names = std::vector<std::string>;

std::string_view trim(std::string_view text);
std::string_view without_bom(std::string_view text);
std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
// The lines that are not blank, without their line ends.
std::vector<std::string_view> lines(std::string_view text);
std::vector<std::string_view> words(std::string_view text);
std::string join(const Names& parts, std::string_view separator);
bool contains(std::string_view text, std::string_view part);
bool contains(const Names& names, std::string_view name);
bool is_digits(std::string_view text);

// The whole text must be the number: decimal, and finite.
std::optional<std::int64_t> to_integer(std::string_view text);
std::optional<double> to_number(std::string_view text);

// "1 job", "2 jobs".
std::string counted(std::int64_t count, std::string_view noun);
// One line of valid UTF-8, with nothing that could forge a log line or drive a terminal.
std::string printable(std::string_view text);
// Outside text made fit for a message: printable and short.
std::string excerpt(std::string_view text, std::size_t limit = 200);
// The last line that is not blank, where programs say why they failed.
std::string last_line(std::string_view text);
// The candidate that `word` is probably a misspelling of.
std::optional<std::string> closest(std::string_view word, const Names& candidates);
// `length` (at most 12) letters and digits that depend only on `text`, in every release.
std::string digest(std::string_view text, std::size_t length);

}  // namespace ebb
