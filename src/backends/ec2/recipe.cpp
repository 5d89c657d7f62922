#include "recipe.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "ec2.hpp"
#include "tags.hpp"

namespace ebb::ec2 {
namespace {

constexpr std::size_t most_choices = 1000;
constexpr std::size_t most_own_tags = 15;

Names read_markets(const policy::Field& field) {
  Names markets = field.texts();
  const Names known{"spot", "on_demand"};
  for (const auto& market : markets) {
    if (!contains(known, market))
      field.error(fmt::format("unknown market '{}'{}", excerpt(market), policy::suggestion(market, known)));
  }
  return markets.empty() ? Names{"on_demand"} : markets;
}

std::vector<Choice> read_choices(policy::Section& section, const Names& types) {
  const auto or_any = [](const Names& names) { return names.empty() ? Names{""} : names; };
  const Names markets = read_markets(section["markets"]);
  const Names subnets = or_any(section["subnets"].texts());
  std::vector<Choice> choices;
  if (markets.size() * or_any(types).size() * subnets.size() > most_choices || types.size() > 100) {
    section.field().error(fmt::format(
        "there may be 100 instance types, and {} combinations with markets and subnets", most_choices));
    return choices;
  }
  for (const auto& market : markets) {
    for (const auto& type : or_any(types)) {
      for (const auto& subnet : subnets) choices.push_back({market == "spot", type, subnet});
    }
  }
  return choices;
}

// As an editor on Windows saves it, no instance could run it.
std::string read_user_data(const policy::Field& field) try {
  const auto file = field.path();
  if (!file) return {};
  std::string text(without_bom(policy::read_file(*file)));
  boost::replace_all(text, "\r\n", "\n");
  if (std::ssize(text) > longest_user_data) field.error("EC2 takes up to 16KiB");
  if (policy::mentions({text}, "name"))
    field.error(
        "one request starts many instances, so {name} has no value; take it from {names}, by the instance's "
        "launch index");
  return text;
} catch (const Failure& failure) {
  field.error(failure.what());
  return {};
}

Tags read_tags(const policy::Field& field) {
  Tags tags;
  for (const auto& entry : field.entries()) {
    const std::string& value = tags[entry.label()] = entry.text().value_or("");
    if (entry.label().starts_with("ebb:") || entry.label().starts_with("aws:"))
      entry.error("this tag is not yours to set");
    if (value.size() > longest_tag) entry.error("EC2 takes up to 256 characters");
  }
  if (tags.size() > most_own_tags)
    field.error(fmt::format("there is room for {} beside ebb's own", most_own_tags));
  return tags;
}

std::shared_ptr<policy::ScalerSettings> read_scaler(policy::Section& section, const policy::Pool& pool,
                                                    const std::vector<policy::Shape>& shapes) {
  auto recipe = std::make_shared<Recipe>();
  recipe->access = {section["region"].text().value_or(""), section["profile"].text().value_or("")};
  if (!recipe->access.region.empty()) policy::check_name(recipe->access.region, section["region"]);
  recipe->identity = fmt::format("ec2 {} {}", recipe->access.region, recipe->access.profile);
  // A pool's scaler may only hold what its shapes' scalers have in common.
  recipe->launch_template =
      (shapes.empty() ? section["launch_template"] : section.require("launch_template")).text().value_or("");
  recipe->template_version = section["template_version"].text().value_or("");
  recipe->instance_types = section["instance_types"].texts();
  recipe->choices = read_choices(section, recipe->instance_types);
  recipe->placement_group = section["placement_group"].text().value_or("");
  // The instances of settings that have left the policy are only stopped, and the file may have gone.
  if (const policy::Field file = section["user_data"]; !pool.removed)
    recipe->user_data = read_user_data(file);
  recipe->tags = read_tags(section["tags"]);
  recipe->list_every = section["list_every"].duration(100ms).value_or(10s);
  recipe->at_once = section["at_once"].integer(1, 10'000).value_or(recipe->at_once);
  recipe->lists_past_workers = true;
  recipe->knows_sizes = !recipe->instance_types.empty();
  return recipe;
}

}  // namespace

std::string Choice::describe() const {
  return fmt::format("{} {}{}", is_spot ? "spot" : "on-demand", type.empty() ? "instances" : type,
                     subnet.empty() ? "" : " in " + subnet);
}

std::string Recipe::version(const policy::Shape& shape) const {
  return version_of(join({launch_template, template_version, user_data,
                          shape.lacks_size() ? join(instance_types, ",") : ""},
                         "\n"),
                    {}, shape);
}

void add_to(backends::Registry& registry) { registry.schema.scalers["ec2"] = read_scaler; }

}  // namespace ebb::ec2
