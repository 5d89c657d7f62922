// The Standard Workload Format: 18 numbers a row, where -1 is unknown.
#include <algorithm>
#include <array>

#include "ebb/model/failure.hpp"
#include "format.hpp"

namespace ebb::sim {
namespace {

enum Field : std::uint8_t {
  submit_time = 1,
  wait_time = 2,
  run_time = 3,
  allocated_processors = 4,
  used_kilobytes = 6,

  requested_kilobytes = 9,
  field_count = 18,
};

using Numbers = std::array<double, field_count>;

// Returns how many the line begins with. `rest` is left at the first word that is none.
std::size_t read_numbers(std::string_view& rest, Numbers& numbers) {
  const auto is_gap = [](char letter) {
    return letter == ' ' || letter == '\t' || letter == ',' || letter == ';';
  };
  for (std::size_t count = 0;; ++count) {
    rest = {std::ranges::find_if_not(rest, is_gap), rest.end()};
    const std::string_view word(rest.begin(), std::ranges::find_if(rest, is_gap));
    const auto whole = to_integer(word);  // several times quicker
    const auto number = whole ? static_cast<double>(*whole) : to_number(word);
    if (!number) return count;
    if (count < numbers.size()) numbers[count] = *number;
    rest.remove_prefix(word.size());
  }
}

class Swf : public Format {
 public:
  explicit Swf(Millis epoch) : epoch_(static_cast<double>(epoch) / 1000) {}

  bool read(std::string_view line, Trace& trace) override {
    Numbers row{};
    const std::size_t count = read_numbers(line, row);
    if (!line.empty())
      throw Failure("'{}' is not a number", excerpt(line.substr(0, line.find_first_of(" \t")), 40));
    if (count != field_count) throw Failure("the row has {} of a job's 18 fields", count);
    const auto known = [&](Field first, Field second) {
      return std::max(0.0, row[row[first] > 0 ? first : second]);
    };
    if (row[submit_time] < 0) {
      skip(trace, "have no submit time");
    } else if (row[run_time] > 0 && row[allocated_processors] <= 0) {
      skip(trace, "were given no processors");
    } else {
      add_job({epoch_ + row[submit_time],
               row[run_time],
               row[allocated_processors],
               1024 * known(requested_kilobytes, used_kilobytes) * row[allocated_processors],
               0,
               0,
               {},
               row[wait_time]},
              trace);
    }
    return true;
  }

 private:
  double epoch_;
};

}  // namespace

std::unique_ptr<Format> swf_from(std::string_view first_row, Millis epoch) {
  Numbers numbers{};
  const bool is_row = read_numbers(first_row, numbers) > allocated_processors && first_row.empty();
  return is_row ? std::make_unique<Swf>(epoch) : nullptr;
}

}  // namespace ebb::sim
