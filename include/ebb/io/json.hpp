#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

namespace ebb::io {

using Json = nlohmann::json;

// Throws Failure, naming `what` the text was meant to be, if it is not JSON or nests too deep.
Json parse_json(std::string_view text, std::string_view what);
// Bytes that are not UTF-8, which outside text may hold, become U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace ebb::io
