#include "objects.hpp"

#include <algorithm>

#include "ebb/io/url.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::kube {
namespace {

const Json nothing;

Json scalar_to_json(const std::string& text) {
  const std::string word = lower(text);
  if (word == "true" || word == "false") return word == "true";
  if (text.size() > 1 && text.size() < 12 && text[0] == '0' &&
      text.find_first_not_of("01234567") == std::string::npos) {
    return std::stoll(text, nullptr, 8);  // a file mode such as 0644
  }
  if (const auto whole = to_integer(text)) return *whole;
  if (const auto number = to_number(text)) return *number;
  return text;
}

bool is_label_text(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.' || letter == '/';
  });
}

}  // namespace

Labels map_at(const Json& object, Path path) {
  Labels labels;
  const Json& map = at(object, path);
  if (!map.is_object()) return labels;
  for (const auto& [key, value] : map.items()) labels[key] = text_at(value, {});
  return labels;
}

const Json& condition(const Json& object, std::string_view type) {
  for (const auto& each : list_at(object, {"status", "conditions"})) {
    if (text_at(each, {"type"}) == type) return each;
  }
  return nothing;
}

const Json& owner_of(const Json& object) {
  const Json& owners = list_at(object, {"metadata", "ownerReferences"});
  for (const auto& owner : owners) {
    if (at(owner, {"controller"}) == true) return owner;
  }
  return owners.empty() ? nothing : owners.front();
}

Json to_json(const policy::Node& node) {
  using Type = policy::Node::Type;
  if (node.type == Type::null) return nullptr;
  if (node.type == Type::scalar) return node.quoted ? Json(node.text) : scalar_to_json(node.text);
  Json json = node.type == Type::list ? Json::array() : Json::object();
  for (const auto& child : node.children) {
    if (node.type == Type::list)
      json.push_back(to_json(child));
    else
      json[child.key] = to_json(child);
  }
  return json;
}

std::string Resource::group() const {
  return contains(group_version, "/") ? group_version.substr(0, group_version.find('/')) : "";
}

std::string Resource::path(std::string_view space, std::string_view name) const {
  // An owner reference is a tenant's text, so every part is encoded.
  std::string path = group().empty() ? "/api" : "/apis/" + io::url_encode(group());
  path += "/" + io::url_encode(group_version.substr(group_version.find('/') + 1));
  if (!space.empty()) path += "/namespaces/" + io::url_encode(space);
  if (!plural.empty()) path += "/" + io::url_encode(plural);
  if (!name.empty()) path += "/" + io::url_encode(name);
  if (contains(path + "/", "/../") || contains(path + "/", "/./"))
    throw Failure("'{}' is not the path of an object", excerpt(path));
  return path;
}

Selector Selector::parse(std::string_view text) {
  Selector selector;
  for (std::string_view rest = trim(text); !rest.empty();) {
    const auto open = rest.find('(');
    const auto clause = rest.substr(0, rest.find(',', open < rest.find(',') ? rest.find(')') : 0));
    rest = trim(rest.substr(std::min(rest.size(), clause.size() + 1)));

    Requirement& requirement = selector.requirements_.emplace_back();
    std::string_view left = trim(clause);
    requirement.negated = left.starts_with('!');
    if (requirement.negated) left.remove_prefix(1);
    requirement.key = left.substr(0, left.find_first_of("!= ("));
    const auto right = trim(left.substr(requirement.key.size()));
    const auto operation =
        trim(right.substr(0, right.starts_with('=') || right.starts_with('!') ? right.find_first_not_of("!=")
                                                                              : right.find('(')));
    auto values = trim(right.substr(operation.size()));
    const bool is_set =
        (operation == "in" || operation == "notin") && values.starts_with('(') && values.ends_with(')');
    const bool valid =
        right.empty() || (!requirement.negated && (is_set || contains(Names{"=", "==", "!="}, operation)));
    if (is_set) values = values.substr(1, values.size() - 2);
    if (!right.empty()) {
      requirement.negated = operation == "!=" || operation == "notin";
      for (const auto value : split(values, ',')) requirement.values.emplace_back(trim(value));
    }
    if (!valid || requirement.key.empty() || !is_label_text(requirement.key) ||
        !std::ranges::all_of(requirement.values, is_label_text)) {
      throw Failure("'{}' is not a label selector such as app=dask,component=scheduler", excerpt(text));
    }
  }
  return selector;
}

Selector Selector::from(const Json& selector) {
  Selector made;
  for (const auto& [key, value] : map_at(selector, {"matchLabels"}))
    made.requirements_.push_back({key, {value}});
  for (const auto& expression : list_at(selector, {"matchExpressions"})) {
    const std::string operation = text_at(expression, {"operator"});
    made.requirements_.push_back({text_at(expression, {"key"}), list_at(expression, {"values"}).get<Names>(),
                                  operation == "NotIn" || operation == "DoesNotExist"});
  }
  return made;
}

bool Selector::matches(const Labels& labels) const {
  return std::ranges::all_of(requirements_, [&](const Requirement& requirement) {
    const auto found = labels.find(requirement.key);
    const bool met =
        found != labels.end() && (requirement.values.empty() || contains(requirement.values, found->second));
    return met != requirement.negated;
  });
}

}  // namespace ebb::kube
