#pragma once

#include "ebb/io/json.hpp"

namespace ebb::io {

// Bytes and extensions become null. A key that is a flat list becomes its JSON text; others that are not text
// are dropped. Throws Failure, naming `what` the bytes were meant to be, if they are malformed, nest deeper
// than 32 levels, or hold over two million values.
Json parse_msgpack(std::string_view bytes, std::string_view what);

}  // namespace ebb::io
