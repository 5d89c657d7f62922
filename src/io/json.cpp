#include "ebb/io/json.hpp"

#include "ebb/model/failure.hpp"

namespace ebb::io {

Json parse_json(std::string_view text, std::string_view what) {
  constexpr int deepest = 100;
  // The library's own limit-free parser is iterative, but copying and dumping what it built are not.
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      in_string = !in_string;
    else if (!in_string && (text[i] == ']' || text[i] == '}'))
      --depth;
    else if (!in_string && (text[i] == '[' || text[i] == '{') && ++depth > deepest)
      throw Failure("{} nests too deep", what);
  }
  Json value = Json::parse(text, nullptr, false);
  if (value.is_discarded()) throw Failure("{} is not JSON", what);
  return value;
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ebb::io
