#pragma once

#include <functional>
#include <optional>
#include <span>

#include "ebb/model/money.hpp"
#include "ebb/model/text.hpp"

// Tables as spreadsheets and the clouds' tools save them. Everything here throws Failure.
namespace ebb::cost {

class Csv {
 public:
  // The header is the first line that has one of the names for each of the `required` columns.
  Csv(std::string_view text, std::string name, const std::vector<Names>& required);

  // The first of the names that a column has, whatever its case, spaces and punctuation.
  [[nodiscard]] std::optional<std::size_t> column(const Names& names) const;
  // Moves to the next row that is not empty or a comment.
  bool next();
  [[nodiscard]] const std::string& cell(std::optional<std::size_t> column) const;
  [[nodiscard]] std::size_t line() const { return line_; }
  [[nodiscard]] char separator() const { return separator_; }

 private:
  std::string_view take_record();

  std::string_view rest_;
  std::string name_;
  char line_end_;
  char separator_ = ',';
  std::size_t line_ = 0;
  std::size_t lines_taken_ = 0;
  Names header_;
  Names cells_;
};

// Without currency signs, and the spaces that some locales put between thousands.
std::string bare_number(std::string text);
// What one of a file's numbers proves holds for the others.
char decimal_mark_among(const Names& numbers, char separator);
Price price_in(std::string text, char decimal_mark);

}  // namespace ebb::cost
