#include "ebb/policy/load.hpp"

#include <algorithm>
#include <unordered_map>

#include "ebb/policy/pool_reader.hpp"

namespace ebb::policy {
namespace {

std::string report(std::vector<Problem> problems) {
  std::ranges::stable_sort(problems, {}, [](const Problem& p) { return std::tie(p.file, p.line); });
  Names lines;
  for (const auto& problem : problems) {
    auto line = problem.line == 0 ? problem.message
                                  : fmt::format("{}:{}: {}", problem.file, problem.line, problem.message);
    if (lines.empty() || lines.back() != line) lines.push_back(std::move(line));  // aliases repeat them
  }
  return join(lines, "\n");
}

std::string read_policy_file(const std::filesystem::path& file) {
  try {
    return read_file(file);
  } catch (const Failure& failure) {
    throw BadPolicy(failure.what());
  }
}

// Two shapes with one node would start and stop the same machine.
void refuse_shared_nodes(const Policy& policy, Source& source) {
  std::unordered_map<std::string_view, const Shape*> holders;
  for (const auto& pool : policy.pools) {
    for (const auto& shape : pool->shapes) {
      for (const auto& node : shape.nodes) {
        const auto [holder, added] = holders.emplace(node, &shape);
        if (added) continue;
        source.error(shape.line, fmt::format("{}: node {} is already in shape {} (line {})", shape.name, node,
                                             holder->second->name, holder->second->line));
        break;
      }
    }
  }
}

Policy read_policy(const Field& root, const Schema& schema) {
  Policy policy;
  auto top = root.section();
  policy.name = top["name"].text();
  if (policy.name) check_name(*policy.name, top["name"]);
  policy.state_dir = top["state_dir"].path().value_or(policy.state_dir);
  policy.name_line = top["name"].line();
  policy.state_dir_line = top["state_dir"].line();
  const Names levels{"debug", "info", "warning", "error"};
  if (const auto level = top["log_level"].is("warn") ? "warning" : top["log_level"].one_of(levels)) {
    policy.log_level = static_cast<Level>(std::ranges::find(levels, *level) - levels.begin());
  }
  for (const auto& entry : top.require("pools").entries()) {
    policy.pools.push_back(std::make_shared<Pool>(read_pool(entry, schema, false)));
  }
  refuse_shared_nodes(policy, root.source());
  return policy;
}

}  // namespace

BadPolicy::BadPolicy(std::vector<Problem> problems) : std::runtime_error(report(std::move(problems))) {}

Policy load(const std::filesystem::path& file, const Schema& schema) {
  return parse(read_policy_file(file), file, schema);
}

Policy parse(const std::string& text, const std::filesystem::path& file, const Schema& schema) {
  Source source{file};
  const Node root = parse_document(text, file, source.problems);
  Policy policy;
  if (root.line > 0) policy = read_policy(Field(&root, "the policy", root.line, source), schema);
  if (!source.problems.empty()) throw BadPolicy(std::move(source.problems));
  return policy;
}

std::shared_ptr<const Pool> parse_pool(const std::string& name, const std::string& definition,
                                       const std::filesystem::path& file, const Schema& schema) {
  Source source{file};
  const Node root = parse_document(definition, file, source.problems);
  auto pool = std::make_shared<Pool>(read_pool(Field(&root, name, 1, source), schema, true));
  if (!source.problems.empty()) throw BadPolicy(std::move(source.problems));
  return pool;
}

std::filesystem::path load_state_dir(const std::filesystem::path& file) {
  Source source{file};
  const std::string text = read_policy_file(file);
  Node root = parse_document(text, file, source.problems);
  if (root.line == 0) {
    for (const auto line : lines(text)) {
      if (line.starts_with("state_dir:")) root = parse_document(std::string(line), file, source.problems);
    }
  }
  return Field(root.find("state_dir"), "state_dir", 0, source).path().value_or(Policy{}.state_dir);
}

}  // namespace ebb::policy
