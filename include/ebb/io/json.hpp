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

// For outside JSON, in which any field may be missing or of another type.
using Path = std::initializer_list<const char*>;
// Null if there is no such field.
const Json& at(const Json& object, Path path);
// Empty if it is not text.
std::string text_at(const Json& object, Path path);
// Empty if it is not a list.
const Json& list_at(const Json& object, Path path);

}  // namespace ebb::io
