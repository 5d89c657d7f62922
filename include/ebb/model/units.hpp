#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ebb/model/time.hpp"

namespace ebb {

// "500ms", "90s", "1h30m", "2d". Throws Failure.
Duration parse_duration(std::string_view text);
// "4GiB", "4Gi", "4GB", in bytes. Throws Failure.
std::int64_t parse_size(std::string_view text);
// "2", "0.5", "500m", in thousandths of a core. Throws Failure.
std::int64_t parse_cores(std::string_view text);

// The two largest units: "1h30m", "45s".
std::string format_duration(Duration duration);
std::string format_size(std::int64_t bytes);
std::string format_cores(std::int64_t millicores);

}  // namespace ebb
