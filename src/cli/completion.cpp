#include "completion.hpp"

#include <algorithm>

#include "commands.hpp"
#include "ebb/policy/reader.hpp"

namespace ebb::cli {
namespace {

// Where the typed words have led.
struct Place {
  const CLI::App* command;
  const CLI::Option* awaits_value = nullptr;
  std::size_t positionals = 0;
  std::filesystem::path policy_file = Options().policy_file;

  void advance(const std::string& word) {
    if (awaits_value != nullptr) {
      if (awaits_value->check_name("--config")) policy_file = word;
      awaits_value = nullptr;
    } else if (word.starts_with('-')) {
      const CLI::Option* option = command->get_option_no_throw(word);
      if (option != nullptr && option->get_items_expected_max() > 0) awaits_value = option;
    } else if (const auto named =
                   command->get_subcommands([&](const CLI::App* each) { return each->check_name(word); });
               !named.empty()) {
      command = named.front();
    } else {
      ++positionals;
    }
  }
};

Names pool_names(const std::filesystem::path& file) {
  Names names;
  std::vector<policy::Problem> ignored;
  try {
    const policy::Node root = policy::parse_document(policy::read_file(file), file, ignored);
    if (const policy::Node* pools = root.find("pools")) {
      for (const auto& pool : pools->children) names.push_back(printable(pool.key));
    }
  } catch (const Failure&) {
    return {};
  }
  return names;
}

Names values_of(const CLI::Option& option, const Place& place) {
  if (option.check_name("POOL") || option.check_name("--pool")) return pool_names(place.policy_file);
  // CLI11 describes a choice as "TEXT:{a,b}".
  const std::string type = option.get_type_name();
  const auto open = type.find('{');
  if (open == std::string::npos) return {};
  const auto choices = split(std::string_view(type).substr(open + 1, type.find('}') - open - 1), ',');
  return {choices.begin(), choices.end()};
}

Names candidates(const Place& place, bool wants_option) {
  if (place.awaits_value != nullptr) return values_of(*place.awaits_value, place);
  Names found;
  std::size_t position = 0;
  for (const CLI::Option* option : place.command->get_options()) {
    if (!wants_option && option->get_positional() && position++ == place.positionals)
      return values_of(*option, place);
    if (wants_option && option->nonpositional()) found.push_back(option->get_name());
  }
  for (const CLI::App* command : place.command->get_subcommands(nullptr)) {
    if (!command->get_group().empty()) found.push_back(command->get_name());
  }
  return found;
}

}  // namespace

Names complete(const CLI::App& program, const Names& words) {
  if (words.empty()) return {};
  Place place{&program};
  for (std::size_t i = 0; i + 1 < words.size(); ++i) place.advance(words[i]);
  Names found = candidates(place, words.back().starts_with('-'));
  std::erase_if(found, [&](const std::string& each) { return !each.starts_with(words.back()); });
  return found;
}

}  // namespace ebb::cli
