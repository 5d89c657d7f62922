#include "ebb/policy/load.hpp"

#include <algorithm>
#include <unordered_map>

#include <unistd.h>

#include "ebb/policy/command_line.hpp"
#include "ebb/policy/schedule.hpp"
#include "pool_reader.hpp"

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

Endpoint parse_endpoint(const std::string& text) {
  const auto colon = text.rfind(':');
  const auto port = colon == std::string::npos ? std::nullopt : to_integer(text.substr(colon + 1));
  std::string host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!port || *port < 1 || *port > 65535 ||
      host.find_first_of(bracketed ? "[]/ " : "[]/ :") != std::string::npos)
    throw Failure("'{}' is not an address and port such as 127.0.0.1:9477", excerpt(text));
  return {host.empty() ? "0.0.0.0" : host, static_cast<std::uint16_t>(*port)};
}

std::optional<Notify> read_notify(const Field& field) {
  if (!field) return std::nullopt;
  auto section = field.section();
  Notify notify;
  if (const Field url = section["url"]; url.is_map()) {
    notify.url_file = url.section().require("file").path();
  } else if (const auto text = url.text()) {
    notify.url = *text;
    if (!lower(*text).starts_with("https://") && !lower(*text).starts_with("http://"))
      url.error("expected a URL that starts with https://, or {file: F}");
  }
  notify.command = read_command(section["command"], {"message"});
  notify.directory = field.source().directory();
  notify.fault_after = section["fault_after"].duration().value_or(notify.fault_after);
  notify.starved_after = section["starved_after"].duration(1s).value_or(notify.starved_after);
  notify.spacing = section["spacing"].duration(1s).value_or(notify.spacing);
  if (bool(section["url"]) == bool(section["command"])) field.error("give either a `url` or a `command`");
  return notify;
}

void settle_prices(std::vector<Pool>& pools, bool has_budget, Source& source) {
  Names paid_for;
  for (const auto& pool : pools) {
    if (pool.probe && !pool.probe->cluster.empty()) paid_for.push_back(pool.probe->cluster);
  }
  for (auto& pool : pools) {
    for (auto& shape : pool.shapes) {
      const bool has_scaler = shape.scaler < pool.scalers.size() && pool.scalers[shape.scaler];
      shape.billed = !has_scaler || !contains(paid_for, pool.scalers[shape.scaler]->runs_on);
      if ((has_budget || pool.budget) && shape.billed && !shape.price && !shape.price_feed) {
        source.error(shape.line, shape.name + ": under a budget, a shape needs a `price`; 0 if it is free");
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
  policy.metrics = top["metrics"].parse(parse_endpoint);
  policy.timezone = top["timezone"].parse(parse_timezone).value_or(policy.timezone);
  policy.budget = read_budget(top["budget"]);
  policy.notify = read_notify(top["notify"]);
  std::vector<Pool> pools;
  for (const auto& entry : top.require("pools").entries()) pools.push_back(read_pool(entry, schema, false));
  if (top["pools"] && !top["pools"].is_map()) policy.bare_pools_line = top["pools"].line();
  settle_prices(pools, policy.budget.has_value(), root.source());
  for (auto& pool : pools) {
    for (auto& window : pool.schedule) {
      if (window.timezone.empty()) window.timezone = policy.timezone;
    }
  }
  for (auto& pool : pools) policy.pools.push_back(std::make_shared<Pool>(std::move(pool)));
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

Policy load_site(const std::filesystem::path& file) {
  // It may be closed to ordinary users.
  if (::access(file.c_str(), R_OK) != 0 && errno == EACCES) return {};
  Source source{file};
  const std::string text = read_policy_file(file);
  Node root = parse_document(text, file, source.problems);
  if (root.line == 0) {
    std::string wanted;
    for (const auto line : lines(text)) {
      if (line.starts_with("state_dir:") || line.starts_with("timezone:"))
        wanted += fmt::format("{}\n", line);
    }
    root = parse_document(wanted, file, source.problems);
  }
  Policy site;
  site.state_dir = Field(root.find("state_dir"), "", 0, source).path().value_or(site.state_dir);
  site.timezone = Field(root.find("timezone"), "", 0, source).parse(parse_timezone).value_or(site.timezone);
  return site;
}

}  // namespace ebb::policy
