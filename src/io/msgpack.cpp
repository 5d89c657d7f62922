#include "ebb/io/msgpack.hpp"

#include <algorithm>

#include "ebb/model/failure.hpp"

extern "C" {
#include <mpack.h>
}
#undef bool

namespace ebb::io {
namespace {

// The JSON library's own reader refuses a whole message for one key that is not text.
class MsgpackReader {
 public:
  MsgpackReader(std::string_view bytes, std::string_view what) : rest_(bytes), what_(what) {}

  Json value(int depth) {
    if (depth > deepest) throw Failure("{} nests too deep", what_);
    if (++values_ > most_values) throw Failure("{} holds too many values", what_);
    const mpack_token_t token = next();
    switch (token.type) {
      case MPACK_TOKEN_BOOLEAN:
        return mpack_unpack_boolean(token) != 0;
      case MPACK_TOKEN_UINT:
        return mpack_unpack_uint(token);
      case MPACK_TOKEN_SINT:
        return mpack_unpack_sint(token);
      case MPACK_TOKEN_FLOAT:
        return mpack_unpack_float_fast(token);
      case MPACK_TOKEN_STR:
        return take(token.length);
      case MPACK_TOKEN_BIN:
      case MPACK_TOKEN_EXT:
        take(token.length);
        return nullptr;
      case MPACK_TOKEN_ARRAY:
        return array(token.length, depth + 1);
      case MPACK_TOKEN_MAP:
        return map(token.length, depth + 1);
      default:
        return nullptr;
    }
  }

 private:
  static constexpr int deepest = 32;
  static constexpr int most_values = 2'000'000;

  Json array(std::uint32_t size, int depth) {
    Json items = Json::array();
    for (; size > 0; --size) items.push_back(value(depth));
    return items;
  }

  Json map(std::uint32_t size, int depth) {
    Json entries = Json::object();
    for (; size > 0; --size) {
      const Json key = value(depth);
      Json item = value(depth);
      if (key.is_string())
        entries[key.get_ref<const std::string&>()] = std::move(item);
      else if (key.is_array() && std::ranges::all_of(key, &Json::is_primitive))
        entries[dump_json(key)] = std::move(item);
    }
    return entries;
  }

  mpack_token_t next() {
    mpack_tokbuf_t state;
    mpack_tokbuf_init(&state);
    mpack_token_t token{};
    const char* position = rest_.data();
    std::size_t left = rest_.size();
    if (left == 0 || mpack_read(&state, &position, &left, &token) != MPACK_OK)
      throw Failure("{} is not msgpack", what_);
    rest_ = {position, left};
    return token;
  }

  std::string_view take(std::size_t size) {
    if (size > rest_.size()) throw Failure("{} is cut short", what_);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
  std::string_view what_;
  int values_ = 0;
};

}  // namespace

Json parse_msgpack(std::string_view bytes, std::string_view what) {
  return MsgpackReader(bytes, what).value(0);
}

}  // namespace ebb::io
