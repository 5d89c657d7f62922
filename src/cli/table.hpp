#pragma once

#include <string>
#include <vector>

#include "ebb/model/text.hpp"

namespace ebb::cli {

// Rows in aligned columns, each line behind `indent`. Cells are made printable.
std::string format_table(const std::vector<Names>& rows, std::string_view indent = "");

}  // namespace ebb::cli
