#include "ebb/policy/command_line.hpp"

#include <algorithm>

namespace ebb::policy {
namespace {

// Copies `text`, letting `replace` rewrite the inside of each pair of braces. ${this} is left to the shell.
template <class Replace>
std::string rewrite_braces(std::string_view text, const Replace& replace) {
  std::string result;
  for (auto close = text.find('}'); close != std::string_view::npos; close = text.find('}')) {
    const auto open = text.rfind('{', close);
    std::optional<std::string> value;
    if (open != std::string_view::npos && !text.substr(0, open).ends_with('$')) {
      value = replace(std::string(text.substr(open + 1, close - open - 1)));
    }
    result += text.substr(0, value ? open : close + 1);
    result += value.value_or("");
    text.remove_prefix(close + 1);
  }
  return result += text;
}

}  // namespace

const Names& worker_placeholders() {
  static const Names names{"name",   "owner",      "pool", "shape",    "cores",
                           "memory", "memory_mib", "gpus", "scheduler"};
  return names;
}

std::string expand(std::string_view text, const Variables& values) {
  return rewrite_braces(text, [&](const std::string& name) {
    const auto found = values.find(name);
    return found == values.end() ? std::nullopt : std::optional(found->second);
  });
}

Names expand(const Names& arguments, const Variables& values) {
  Names result;
  for (const auto& argument : arguments) result.push_back(expand(argument, values));
  return result;
}

bool mentions(const Names& arguments, std::string_view placeholder) {
  const Variables probe{{std::string(placeholder), ""}};
  return expand(arguments, probe) != arguments;
}

std::optional<std::string> misspelt_placeholder(std::string_view text, const Names& placeholders) {
  Names all = worker_placeholders();
  all.emplace_back("hostlist");
  std::optional<std::string> problem;
  rewrite_braces(text, [&](const std::string& name) {
    const bool word =
        std::ranges::all_of(name, [](unsigned char c) { return std::isalpha(c) != 0 || c == '_'; });
    if (word && name.size() > 2 && !contains(placeholders, name) && closest(name, all)) {
      problem = placeholders.empty() || contains(all, name)
                    ? fmt::format("{{{}}} has no value here", name)
                    : fmt::format("unknown placeholder {{{}}}{}", name, suggestion(name, placeholders));
    }
    return std::optional<std::string>{};
  });
  return problem;
}

Names read_command(const Field& field, const Names& placeholders, RunsAs use) {
  if (!field) return {};
  if (field.node()->type != Node::Type::list || field.node()->children.empty()) {
    field.error(
        "a command is a list of arguments, as in [program, argument]; it never passes through a shell");
    return {};
  }
  Names arguments;
  for (const auto& item : field.items()) {
    arguments.push_back(item.text().value_or(""));
    if (const auto problem = misspelt_placeholder(arguments.back(), placeholders)) item.error(*problem);
  }
  if (contains(arguments[0], "/"))
    arguments[0] = (field.source().directory() / arguments[0]).lexically_normal();
  try {
    check_writers(arguments, field.source().directory(), use);
  } catch (const Failure& failure) {
    field.error(failure.what());
  }
  return arguments;
}

Variables read_environment(const Field& field, SecretFiles* secrets) {
  Variables variables;
  for (const auto& entry : field.entries()) {
    if (entry.label().empty() || contains(entry.label(), "=")) entry.error("not a name for a variable");
    if (!entry.is_map() || entry.node()->find("file") == nullptr) {
      variables[entry.label()] = entry.text().value_or("");
    } else if (secrets == nullptr) {
      entry.error("workers get these variables, so only the command scaler takes a secret from a file");
    } else {
      (*secrets)[entry.label()] = entry.section()["file"].path().value_or("");
    }
  }
  return variables;
}

}  // namespace ebb::policy
