#include "ebb/policy/document.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include "ebb/model/text.hpp"

namespace ebb::policy {
namespace {

const std::string too_deep =
    fmt::format("values nest deeper than {} levels, or an alias holds itself", max_document_depth);

class Converter {
 public:
  Converter(const std::string& file, std::vector<Problem>& problems) : file_(file), problems_(problems) {}

  // Throws YAML::Exception past a limit.
  Node convert(const YAML::Node& source, const YAML::Mark& mark, std::size_t depth) {
    if (depth > max_document_depth) throw YAML::Exception(mark, too_deep);
    Node node{.line = mark.line + 1};
    if (source.IsScalar()) {
      node.type = Node::Type::scalar;
      node.text = source.Scalar();
      node.quoted = source.Tag() == "!" || source.Tag().ends_with(":str");
    }
    count(node.text, mark);
    if (source.IsSequence()) {
      node.type = Node::Type::list;
      for (const auto& item : source) node.children.push_back(convert(item, item.Mark(), depth + 1));
    } else if (source.IsMap()) {
      node.type = Node::Type::map;
      convert_entries(source, node, depth + 1);
    }
    return node;
  }

 private:
  void count(const std::string& text, const YAML::Mark& mark) {
    bytes_ += text.size();
    if (++values_ > max_document_values || bytes_ > 16 * max_document_bytes) {
      throw YAML::Exception(mark,
                            fmt::format("too large: with its aliases expanded, a file may hold {} values",
                                        max_document_values));
    }
  }

  void convert_entries(const YAML::Node& source, Node& map, std::size_t depth) {
    std::set<std::string> seen;
    std::vector<Node> merged;
    for (const auto& entry : source) {
      Node child = convert(entry.second, entry.first.Mark(), depth);
      child.key = entry.first.Scalar();
      count(child.key, entry.first.Mark());
      if (!entry.first.IsScalar()) {
        problems_.push_back(
            {file_, child.line, "a key must be plain text; quote a value that starts with {"});
      } else if (!seen.insert(child.key).second) {
        problems_.push_back({file_, child.line, fmt::format("duplicate key '{}'", excerpt(child.key))});
      } else if (child.key != "<<") {
        map.children.push_back(std::move(child));
      } else if (child.type == Node::Type::list) {
        merged = std::move(child.children);
      } else {
        merged.push_back(std::move(child));
      }
    }
    for (auto& base : merged) {
      if (base.type != Node::Type::map) problems_.push_back({file_, base.line, "'<<' merges only maps"});
      for (auto& child : base.children) {
        if (seen.insert(child.key).second) map.children.push_back(std::move(child));
      }
    }
  }

  const std::string& file_;
  std::vector<Problem>& problems_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

std::string explain_syntax(const YAML::Exception& error, const std::string& text) {
  if (dynamic_cast<const YAML::DeepRecursion*>(&error) != nullptr) return too_deep;
  const auto all = split(text, '\n');
  const auto index = static_cast<std::size_t>(error.mark.line);
  if (index < all.size() && contains(all[index].substr(0, all[index].find_first_not_of(" \t")), "\t")) {
    return "this line is indented with a tab; YAML needs spaces";
  }
  return printable(error.msg);
}

void emit(YAML::Emitter& out, const Node& node) {
  switch (node.type) {
    case Node::Type::null:
      out << YAML::Null;
      break;
    case Node::Type::scalar:
      if (node.quoted) out << YAML::DoubleQuoted;
      out << node.text;
      break;
    case Node::Type::list:
      out << YAML::BeginSeq;
      for (const auto& child : node.children) emit(out, child);
      out << YAML::EndSeq;
      break;
    case Node::Type::map:
      out << YAML::BeginMap;
      for (const auto& child : node.children) emit(out << child.key, child);
      out << YAML::EndMap;
      break;
  }
}

// yaml-cpp lets an unclosed quote swallow the rest of a text that ends in a line end, but not of one that
// doesn't.
void refuse_unclosed_quote(const std::string& text) {
  try {
    YAML::LoadAll(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
  } catch (const YAML::ParserException& error) {
    if (error.msg != YAML::ErrorMsg::EOF_IN_SCALAR) return;
    const auto all = split(text, '\n');
    const auto odd = std::ranges::find_if(all, [](std::string_view line) {
      line = line.substr(0, line.find('#'));
      return std::ranges::count(line, '"') % 2 + std::ranges::count(line, '\'') % 2 > 0;
    });
    YAML::Mark mark = error.mark;
    if (odd != all.end()) mark.line = static_cast<int>(odd - all.begin());
    throw YAML::Exception(mark, "a quote is not closed");
  }
}

}  // namespace

const Node* Node::find(std::string_view child_key) const {
  const auto found = std::ranges::find(children, child_key, &Node::key);
  return type != Type::map || found == children.end() ? nullptr : &*found;
}

Node parse_document(std::string text, const std::string& file, std::vector<Problem>& problems) {
  if (text.size() > max_document_bytes) {
    problems.push_back({file, 1, "the file is larger than 1MiB"});
    return {};
  }
  if (!contains(text, "\n")) std::ranges::replace(text, '\r', '\n');
  try {
    refuse_unclosed_quote(text);
    std::vector<YAML::Node> documents;
    for (const auto& document : YAML::LoadAll(text)) {
      if (!document.IsNull()) documents.push_back(document);
    }
    if (documents.empty()) return {.line = 1};
    if (documents.size() > 1) {
      problems.push_back(
          {file, documents[1].Mark().line + 1, "a second YAML document; the file may hold only one"});
    }
    return Converter(file, problems).convert(documents[0], documents[0].Mark(), 0);
  } catch (const YAML::Exception& error) {
    problems.push_back({file, std::max(1, error.mark.line + 1), explain_syntax(error, text)});
    return {};
  }
}

std::string to_yaml(const Node& node) {
  YAML::Emitter out;
  emit(out, node);
  return out.c_str();
}

}  // namespace ebb::policy
