#include "ebb/io/json.hpp"

#include <boost/locale/encoding_utf.hpp>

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
  // Some servers pass users' bytes on as they are, UTF-8 or not.
  if (value.is_discarded())
    value = Json::parse(boost::locale::conv::utf_to_utf<char>(text.data(), text.data() + text.size()),
                        nullptr, false);
  if (value.is_discarded()) throw Failure("{} is not JSON", what);
  return value;
}

const Json& at(const Json& object, Path path) {
  static const Json nothing;
  const Json* value = &object;
  for (const char* key : path) {
    const auto found = value->find(key);
    if (found == value->end()) return nothing;
    value = &*found;
  }
  return *value;
}

std::string text_at(const Json& object, Path path) {
  const Json& value = at(object, path);
  return value.is_string() ? value.get<std::string>() : "";
}

const Json& list_at(const Json& object, Path path) {
  static const Json empty = Json::array();
  const Json& value = at(object, path);
  return value.is_array() ? value : empty;
}

std::string dump_json(const Json& value, int indent) {
  // In ASCII, so that nothing in it can drive a terminal.
  return value.dump(indent, ' ', true, Json::error_handler_t::replace);
}

}  // namespace ebb::io
