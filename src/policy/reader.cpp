#include "ebb/policy/reader.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "ebb/model/units.hpp"
#include "ebb/policy/writers.hpp"

namespace ebb::policy {

std::filesystem::path Source::directory() const { return std::filesystem::absolute(file).parent_path(); }

void Source::error(int line, std::string message) { problems.push_back({file, line, std::move(message)}); }

Field::Field(const Node* node, std::string label, int line, Source& source)
    : node_(node), label_(std::move(label)), line_(line), source_(&source) {}

bool Field::is(std::string_view word) const { return node_ != nullptr && lower(node_->text) == word; }

void Field::error(std::string_view message) const {
  source_->error(line_, fmt::format("{}: {}", excerpt(label_), message));
}

std::optional<std::string> Field::text() const {
  if (node_ == nullptr) return std::nullopt;
  if (node_->type == Node::Type::null) {
    error("the value is missing");
  } else if (node_->type == Node::Type::map) {
    error("expected one value, not a map; put quotes around a value that starts with {");
  } else if (node_->type == Node::Type::list) {
    error("expected one value, not a list");
  } else if (node_->text.contains('\0')) {
    error("the value holds a NUL character");
  } else {
    return node_->text;
  }
  return std::nullopt;
}

std::optional<std::string> Field::one_of(const Names& choices) const {
  return parse([&](const std::string& value) {
    if (contains(choices, lower(value))) return lower(value);
    throw Failure("unknown value '{}'{}", excerpt(value), suggestion(value, choices));
  });
}

std::optional<bool> Field::boolean() const {
  return parse([](const std::string& value) {
    if (contains(Names{"true", "yes", "on"}, lower(value))) return true;
    if (contains(Names{"false", "no", "off"}, lower(value))) return false;
    throw Failure("'{}' is neither true nor false", excerpt(value));
  });
}

std::optional<int> Field::integer(int least, int most) const {
  return parse([&](const std::string& value) {
    const auto whole = to_integer(value);
    if (whole && *whole >= least && *whole <= most) return static_cast<int>(*whole);
    throw Failure("'{}' is not a whole number from {} to {}", excerpt(value), least, most);
  });
}

std::optional<double> Field::number() const {
  return parse([](const std::string& value) {
    if (const auto parsed = to_number(value); parsed && *parsed >= 0) return *parsed;
    throw Failure("'{}' is not a number of 0 or more, such as 1.5", excerpt(value));
  });
}

std::optional<Duration> Field::duration(Duration least) const {
  return parse([&](const std::string& value) {
    if (const auto parsed = parse_duration(value); parsed >= least) return parsed;
    throw Failure("must be at least {}", format_duration(least));
  });
}

std::optional<Duration> Field::duration_or_never(std::optional<Duration> fallback, Duration least) const {
  if (node_ == nullptr) return fallback;
  return is("never") ? std::nullopt : duration(least);
}

std::optional<std::int64_t> Field::memory() const { return parse(parse_size); }

std::optional<std::filesystem::path> Field::path() const {
  return parse([&](const std::string& value) {
    if (value.empty()) throw Failure("the path is empty");
    return (source_->directory() / value).lexically_normal();
  });
}

std::vector<Field> Field::children(Node::Type type, std::string_view expected) const {
  std::vector<Field> fields;
  if (node_ == nullptr || node_->type == Node::Type::null) return fields;
  if (node_->type != type) {
    error(expected);
    return fields;
  }
  for (const auto& child : node_->children) {
    fields.emplace_back(&child, type == Node::Type::map ? child.key : label_, child.line, *source_);
  }
  return fields;
}

std::vector<Field> Field::items() const {
  return children(Node::Type::list, "expected a list, as in [a, b]");
}

std::vector<Field> Field::entries() const {
  return children(Node::Type::map, "expected keys with values, as in {key: value}");
}

Names Field::texts() const {
  Names result;
  const bool single = node_ != nullptr && node_->type == Node::Type::scalar;
  for (const auto& item : single ? std::vector{*this} : items()) {
    if (auto value = item.text()) result.push_back(std::move(*value));
  }
  return result;
}

Section Field::section() const { return Section(*this); }

Section::Section(Field field) : field_(std::move(field)), entries_(field_.entries()) {}

Section::~Section() {
  for (const auto& entry : entries_) {
    if (contains(known_, entry.label())) continue;
    field_.source().error(
        entry.line(), fmt::format("unknown key '{}' in {}{}", excerpt(entry.label()), excerpt(field_.label()),
                                  suggestion(entry.label(), known_)));
    std::erase(missing_, closest(entry.label(), known_).value_or(""));  // one slip, one error
  }
  for (const auto& key : missing_) field_.error(fmt::format("'{}' is required", key));
}

Field Section::operator[](std::string_view key) {
  if (!contains(known_, key)) known_.emplace_back(key);
  for (const auto& entry : entries_) {
    if (entry.label() == key) return entry;
  }
  return {nullptr, std::string(key), field_.line(), field_.source()};
}

Field Section::require(std::string_view key) {
  Field found = (*this)[key];
  const bool readable = field_.is_map() || (field_ && field_.node()->type == Node::Type::null);
  if (!found && readable) missing_.emplace_back(key);
  return found;
}

bool is_name(std::string_view name) {
  const auto plain = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  const auto allowed = [&](char letter) { return plain(letter) || contains("-_.", {&letter, 1}); };
  return !name.empty() && name.size() <= 63 && plain(name.front()) && plain(name.back()) &&
         std::ranges::all_of(name, allowed);
}

void check_name(std::string_view name, const Field& field) {
  if (!is_name(name)) {
    field.error("a name is up to 63 letters and digits, with '-', '_' or '.' between them");
  }
}

std::string suggestion(std::string_view word, const Names& choices) {
  if (const auto meant = closest(word, choices)) return fmt::format("; did you mean '{}'?", *meant);
  return "; expected one of " + join(choices, ", ");
}

std::string read_file(const std::filesystem::path& path, std::size_t limit) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 16384> block{};
  while (file && text.size() <= limit) {
    file.read(block.data(), block.size());
    text.append(block.data(), static_cast<std::size_t>(file.gcount()));
  }
  if (!file && !file.eof()) throw Failure("cannot read {}: {}", path.string(), std::strerror(errno));
  return text;
}

std::string read_file(const std::filesystem::path& path) {
  check_writers(path);
  return read_file(path, max_document_bytes);
}

std::string read_token(const std::filesystem::path& path) {
  const std::string text = read_file(path, max_document_bytes);
  const auto found = words(without_bom(text));
  if (found.size() != 1) throw Failure("{} must hold a token and nothing else", path.string());
  return std::string(found.front());
}

}  // namespace ebb::policy
