#pragma once

#include <string_view>
#include <vector>

#include "ebb/policy/policy.hpp"

namespace ebb::cost {

inline constexpr std::size_t max_price_list_bytes = std::size_t{1} << 30;

// The machines that can be had, each with its name, size and price for an hour: CSV, or what
// `aws pricing get-products` prints. Throws Failure with the first fault, as "NAME:LINE: message".
std::vector<policy::Shape> read_price_list(std::string_view text, const std::string& name);

}  // namespace ebb::cost
