#pragma once

#include <string>
#include <string_view>

#include "ebb/model/text.hpp"

namespace ebb {

inline constexpr std::size_t max_hostlist_names = 1'000'000;

// "a-[1-2,05],b" gives a-1, a-2, a-05 and b. Throws Failure.
Names expand_hostlist(std::string_view hostlist);
// The reverse, keeping the order.
std::string compress_hostlist(const Names& names);

}  // namespace ebb
