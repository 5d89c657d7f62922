#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ebb/model/failure.hpp"
#include "ebb/model/resources.hpp"
#include "ebb/model/text.hpp"
#include "ebb/model/time.hpp"
#include "ebb/policy/document.hpp"

namespace ebb::policy {

// The file being read, and all that is wrong with it so far.
struct Source {
  std::filesystem::path file;
  std::vector<Problem> problems{};

  [[nodiscard]] std::filesystem::path directory() const;
  void error(int line, std::string message);
};

class Section;

// One value, which may be absent. A reader that finds it malformed records that and returns nothing, so
// that one run reports every error.
class Field {
 public:
  Field(const Node* node, std::string label, int line, Source& source);

  explicit operator bool() const { return node_ != nullptr; }
  [[nodiscard]] const Node* node() const { return node_; }
  [[nodiscard]] const std::string& label() const { return label_; }
  [[nodiscard]] int line() const { return line_; }
  [[nodiscard]] Source& source() const { return *source_; }
  [[nodiscard]] bool is(std::string_view word) const;
  [[nodiscard]] bool is_map() const { return node_ != nullptr && node_->type == Node::Type::map; }
  void error(std::string_view message) const;

  [[nodiscard]] std::optional<std::string> text() const;
  [[nodiscard]] std::optional<std::string> one_of(const Names& choices) const;
  [[nodiscard]] std::optional<bool> boolean() const;
  [[nodiscard]] std::optional<int> integer(int least = 0, int most = 1'000'000'000) const;
  [[nodiscard]] std::optional<double> number() const;  // not negative
  [[nodiscard]] std::optional<Duration> duration(Duration least = 0s) const;
  // Nothing for the word "never", and `fallback` if absent.
  [[nodiscard]] std::optional<Duration> duration_or_never(std::optional<Duration> fallback,
                                                          Duration least = 0s) const;
  [[nodiscard]] std::optional<std::int64_t> memory() const;
  [[nodiscard]] std::optional<std::filesystem::path> path() const;  // relative to the file
  [[nodiscard]] std::vector<Field> items() const;                   // of a list
  [[nodiscard]] std::vector<Field> entries() const;                 // of a map with free keys
  [[nodiscard]] Names texts() const;                                // a list, or one text
  [[nodiscard]] Section section() const;

  // Applies a parser that throws Failure.
  template <class Parser>
  auto parse(const Parser& parser) const -> std::optional<decltype(parser(std::string{}))> {
    try {
      if (const auto value = text()) return parser(*value);
    } catch (const Failure& failure) {
      error(failure.what());
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::vector<Field> children(Node::Type type, std::string_view expected) const;

  const Node* node_;
  std::string label_;
  int line_;
  Source* source_;
};

// A map with fixed keys. When it goes out of scope, each key that nobody asked for is an error.
class Section {
 public:
  explicit Section(Field field);
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  ~Section();

  Field operator[](std::string_view key);
  Field require(std::string_view key);
  [[nodiscard]] const Field& field() const { return field_; }
  // For a section that cannot be understood, such as one of an unknown type.
  void ignore_other_keys() { entries_.clear(); }

 private:
  Field field_;
  std::vector<Field> entries_;
  Names known_;
  Names missing_;
};

// Whether it could be written on a worker.
bool is_name(std::string_view name);
void check_name(std::string_view name, const Field& field);
// "; did you mean 'grace'?", or the choices.
std::string suggestion(std::string_view word, const Names& choices);
// The start of a file, up to one byte past `limit`. Throws Failure.
std::string read_file(const std::filesystem::path& path, std::size_t limit);
// The same for a file that steers ebb, such as a policy or a kubeconfig. A service checks its writers.
std::string read_file(const std::filesystem::path& path);
// The one word that a file holds. Throws Failure.
std::string read_token(const std::filesystem::path& path);

}  // namespace ebb::policy
