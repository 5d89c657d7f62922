#include "tags.hpp"

#include <algorithm>

namespace ebb::ec2 {
namespace {

constexpr const char* prefix_tag = "ebb:prefix";

std::string names_tag(std::size_t part) { return fmt::format("ebb:names-{}", part + 1); }

}  // namespace

Tags tags_naming(const Names& names) {
  // Each keeps its last letter, as a tag should have a value.
  std::string_view prefix = names.front();
  for (const std::string_view name : names)
    prefix = {prefix.begin(), std::ranges::mismatch(prefix, name.substr(0, name.size() - 1)).in1};
  Names rests;
  for (const auto& name : names) rests.push_back(name.substr(prefix.size()));
  const std::string all = join(rests, ",");
  Tags tags{{"Name", names.size() == 1 ? names.front() : fmt::format("{}...", prefix)}};
  if (!prefix.empty()) tags[prefix_tag] = prefix;
  for (std::size_t part = 0; part * longest_tag < all.size(); ++part)
    tags[names_tag(part)] = all.substr(part * longest_tag, longest_tag);
  return tags;
}

std::string worker_of(const Instance& instance) {
  const Tags& tags = instance.tags;
  std::string all;
  for (std::size_t part = 0; tags.contains(names_tag(part)); ++part) all += tags.at(names_tag(part));
  const auto rests = split(all, ',');
  if (all.empty() || instance.launch_index >= std::ssize(rests)) return {};
  return fmt::format("{}{}", tags.contains(prefix_tag) ? tags.at(prefix_tag) : "",
                     rests[static_cast<std::size_t>(instance.launch_index)]);
}

}  // namespace ebb::ec2
