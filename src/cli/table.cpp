#include "table.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace ebb::cli {

std::string format_table(const std::vector<Names>& rows, std::string_view indent) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], printable(row[i]).size());
  }
  std::string text;
  for (const auto& row : rows) {
    text += indent;
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += fmt::format("{:{}}", printable(row[i]), i + 1 < row.size() ? widths[i] + 2 : 0);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace ebb::cli
