#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ebb::policy {

inline constexpr std::size_t max_document_bytes = 1 << 20;
inline constexpr std::size_t max_document_values = 100'000;  // with aliases expanded
inline constexpr std::size_t max_document_depth = 32;

struct Problem {
  std::string file;
  int line = 0;  // from 1; 0 for the file as a whole
  std::string message;
};

// A YAML value with aliases and merge keys resolved.
struct Node {
  enum class Type : std::uint8_t { null, scalar, list, map };

  Type type = Type::null;
  int line = 0;         // of its key, where it has one
  std::string key{};    // within a map
  std::string text{};   // of a scalar
  bool quoted = false;  // a scalar that is text whatever it looks like
  std::vector<Node> children{};

  [[nodiscard]] const Node* find(std::string_view child_key) const;
};

// Reads one YAML (or JSON) document, adding whatever is wrong with it to `problems`.
Node parse_document(std::string text, const std::string& file, std::vector<Problem>& problems);
// YAML that parse_document reads back to the same values.
std::string to_yaml(const Node& node);

}  // namespace ebb::policy
