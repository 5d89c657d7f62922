#include "ebb/slurm/features.hpp"

#include "ebb/model/failure.hpp"

namespace ebb::slurm {
namespace {

constexpr int deepest = 16;

bool skip(std::string_view& rest, char letter) {
  if (!rest.starts_with(letter)) return false;
  rest.remove_prefix(1);
  return true;
}

std::string_view take_word(std::string_view& rest) {
  const auto word = rest.substr(0, rest.find_first_of("&|,*()[]"));
  rest.remove_prefix(word.size());
  return word;
}

}  // namespace

Constraint::Constraint(std::string_view text) : text_(text) {
  std::string_view rest = text_;
  if (!rest.empty()) evaluate(rest, {}, 0, this);
  if (!rest.empty()) throw Failure("the constraint '{}' cannot be read", excerpt(text_));
}

bool Constraint::allows(const Names& features) const {
  std::string_view rest = text_;
  return rest.empty() || evaluate(rest, features, 0, nullptr);
}

// Slurm goes from left to right: '&' binds no tighter than '|'.
bool Constraint::evaluate(std::string_view& rest, const Names& features, int depth, Constraint* notes) const {
  bool result = true;
  for (bool either = false;; either = rest.front() == '|', rest.remove_prefix(1)) {
    const std::string_view from = rest;
    const bool brackets = skip(rest, '[');
    bool term = false;
    bool valid = depth < deepest;
    if (valid && (brackets || skip(rest, '('))) {
      term = evaluate(rest, features, depth + 1, notes);
      valid = skip(rest, brackets ? ']' : ')');
    } else {
      const auto feature = take_word(rest);
      valid = valid && !feature.empty();
      term = contains(features, feature);
    }
    const auto written = from.substr(0, from.size() - rest.size());
    if (skip(rest, '*')) {
      const auto count = to_integer(take_word(rest)).value_or(0);
      valid = valid && count > 0 && count < 1'000'000;
      if (notes != nullptr) notes->counts_.push_back({std::string(written), static_cast<int>(count)});
      term = true;  // it asks something of some nodes, not of each
    }
    if (!valid) throw Failure("the constraint '{}' cannot be read", excerpt(text_));
    if (notes != nullptr && brackets && contains(written, "|") &&
        written.find_first_of("(*") == std::string_view::npos) {
      for (const auto choice : split(written.substr(1, written.size() - 2), '|'))
        notes->alternatives_.emplace_back(choice);
    }
    result = either ? result || term : result && term;
    if (rest.empty() || !contains("&|,", rest.substr(0, 1))) return result;
  }
}

}  // namespace ebb::slurm
