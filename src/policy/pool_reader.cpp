#include "pool_reader.hpp"

#include <algorithm>
#include <list>
#include <ranges>
#include <set>

#include "ebb/model/hostlist.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"
#include "ebb/policy/command_line.hpp"
#include "ebb/policy/schedule.hpp"

namespace ebb::policy {
namespace {

constexpr std::size_t max_shapes = 256;
constexpr double default_wait_weight = 20;

void read_timing(Section& parent, Shape& shape) {
  auto up = parent["scale_up"].section();
  ScaleUp& rise = shape.scale_up;
  rise.grace = up["grace"].duration().value_or(rise.grace);
  rise.boot_timeout = up["boot_timeout"].duration(100ms).value_or(rise.boot_timeout);
  rise.retry = up["retry"].duration(10ms).value_or(rise.retry);
  rise.spacing = up["spacing"].duration().value_or(rise.spacing);
  rise.per_minute = up["per_minute"].integer(1);  // the pool's rate covers all shapes, so none inherits it

  auto down = parent["scale_down"].section();
  ScaleDown& fall = shape.scale_down;
  if (down["grace"].is("auto")) {
    fall.wait_weight = fall.wait_weight.value_or(default_wait_weight);
  } else if (down["grace"]) {
    fall.grace = down["grace"].duration().value_or(fall.grace);
    fall.wait_weight.reset();
  }
  if (const auto weight = down["wait_weight"].number()) {
    if (!fall.wait_weight) down["wait_weight"].error("counts only with `grace: auto`");
    if (*weight <= 0) down["wait_weight"].error("must be above 0");
    fall.wait_weight = weight;
  }
  fall.spacing = down["spacing"].duration().value_or(fall.spacing);
  fall.drained = down["drained"].duration_or_never(fall.drained);
}

void read_price(const Field& field, Shape& shape) {
  if (!field.is_map()) {
    shape.price = field.parse(parse_price);
    return;
  }
  auto section = field.section();
  shape.price_feed = {section["file"].path(),
                      read_command(section["command"], {}),
                      section["every"].duration(100ms).value_or(5min),
                      section["instance_type"].text().value_or(""),
                      section["zone"].text().value_or(""),
                      section["product"].text().value_or("")};
  if (bool(section["file"]) == bool(section["command"])) field.error("give either a `file` or a `command`");
}

Shape read_shape(Section& section, const Shape& defaults) {
  Shape shape = defaults;
  shape.name = section.field().label();
  shape.line = section.field().line();
  check_name(shape.name, section.field());

  const Field nodes = section["nodes"];
  try {
    shape.nodes = expand_hostlist(join(nodes.texts(), ","));
    if (nodes && shape.nodes.empty()) nodes.error("names no node");
  } catch (const Failure& failure) {
    nodes.error(failure.what());
  }
  shape.size.millicores = section["cores"].parse(parse_cores).value_or(0);
  const auto memory = section["memory"].memory();
  if (memory && *memory < mebibyte) section["memory"].error("must be at least 1MiB");
  shape.size.memory = memory.value_or(0);
  shape.gpus = section["gpus"].integer(0, 1024).value_or(0);
  shape.features = section["features"].texts();
  for (const auto& feature : shape.features) check_name(feature, section["features"]);
  for (const auto& resource : section["dask_resources"].entries()) {
    check_name(resource.label(), resource);
    shape.size.named[resource.label()] = resource.number().value_or(0);
  }
  read_price(section["price"], shape);
  shape.min_billed = section["min_billed"].duration().value_or(0s);
  shape.watts = section["watts"].number().value_or(0);
  if (section["watts"] && !nodes)
    section["watts"].error("only a shape with `nodes` has machines that can be off");
  if (shape.watts > 1e6) section["watts"].error("is for one machine, and at most 1,000,000");
  shape.max = section["max"].integer().value_or(unbounded);
  read_timing(section, shape);
  return shape;
}

// Finds the reader for a section's `type`.
template <class Reader>
const Reader* reader_for(Section& section, const std::map<std::string, Reader>& readers) {
  Names types;
  for (const auto& entry : readers) types.push_back(entry.first);
  const auto type = section.require("type").one_of(types);
  if (type) return &readers.at(*type);
  section.ignore_other_keys();
  return nullptr;
}

void read_probe(const Field& field, const Schema& schema, Pool& pool) {
  auto section = field.section();
  const auto* reader = reader_for(section, schema.probes);
  if (reader == nullptr) return;
  auto probe = (*reader)(section, pool);
  probe->interval = section["interval"].duration(10ms).value_or(probe->interval);
  probe->give_up_after = section["give_up_after"].duration_or_never(std::nullopt, 1s);
  pool.probe = std::move(probe);
}

// Adds the scaler for the shapes that already point at its index.
void read_scaler(const Field& field, const Schema& schema, Pool& pool) {
  const std::size_t index = pool.scalers.size();
  pool.scalers.emplace_back();
  auto section = field.section();
  const auto* reader = reader_for(section, schema.scalers);
  if (reader == nullptr) return;
  std::vector<Shape> served;
  std::ranges::copy_if(pool.shapes, std::back_inserter(served),
                       [&](const Shape& shape) { return shape.scaler == index; });
  auto scaler = (*reader)(section, pool, served);
  scaler->definition = to_yaml(*field.node());
  for (auto& shape : pool.shapes) {
    if (shape.scaler == index) shape.version = scaler->version(shape);
  }
  pool.scalers.back() = std::move(scaler);
}

// A shape's `scaler` without a `type` adds to the pool's. Maps add up key by key, and other values replace.
Node added_to(Node base, const Node& more) {
  if (base.type != Node::Type::map || more.type != Node::Type::map) return more;
  base.line = more.line;
  for (const auto& child : more.children) {
    const auto known = std::ranges::find(base.children, child.key, &Node::key);
    if (known == base.children.end())
      base.children.push_back(child);
    else
      *known = added_to(std::move(*known), child);
  }
  return base;
}

// Returns whether a shape lacks a scaler.
bool read_shapes_and_scalers(Section& section, const Schema& schema, Pool& pool) {
  const Field shapes = section.require("shapes");
  auto entries = shapes.entries();
  if (shapes && (entries.empty() || entries.size() > max_shapes)) {
    shapes.error(fmt::format("a pool needs from 1 to {} shapes", max_shapes));
    entries.clear();
  }
  std::vector<Field> scalers;
  if (section["scaler"]) scalers.push_back(section["scaler"]);
  std::list<Node> sums;
  std::list<Section> shape_sections;  // whether they need `cores` is known only once their scalers are read
  std::set<std::string> slugs;
  bool inherited = entries.empty();
  for (const auto& entry : entries) {
    Section& shape_section = shape_sections.emplace_back(entry);
    Shape& shape = pool.shapes.emplace_back(read_shape(shape_section, pool.defaults));
    if (!slugs.insert(Naming::slug(shape.name)).second) {
      entry.error("shapes must differ within their first 16 letters and digits, which name their workers");
    }
    if (const Field own = shape_section["scaler"]) {
      shape.scaler = scalers.size();
      const bool adds = section["scaler"].is_map() && own.is_map() && own.node()->find("type") == nullptr;
      const Node* node =
          adds ? &sums.emplace_back(added_to(*section["scaler"].node(), *own.node())) : own.node();
      scalers.emplace_back(node, own.label(), own.line(), own.source());
    } else {
      inherited = true;
    }
  }
  for (const auto& scaler : scalers) read_scaler(scaler, schema, pool);
  for (auto [shape, its] : std::views::zip(pool.shapes, shape_sections)) {
    if (!its["nodes"] && !pool.asks_for_size(shape)) its.require("cores");
  }
  return inherited && !section["scaler"];
}

void read_limits(Section& section, Pool& pool) {
  const auto max = section.require("max").integer();
  pool.max = max.value_or(0);
  for (const auto& [key, value] : {std::pair("min", &pool.min), std::pair("spare", &pool.spare),
                                   std::pair("min_while_connected", &pool.min_while_connected)}) {
    *value = section[key].integer().value_or(0);
    if (max && *value > *max) section[key].error(fmt::format("{} is above max, {}", *value, *max));
  }
  pool.schedule = read_schedule(section["schedule"], pool);
  pool.looks_ahead = section["look_ahead"].boolean().value_or(pool.looks_ahead);
  pool.max_age = section["max_age"].duration_or_never(std::nullopt, 1s);
}

Cleanup read_cleanup(const Field& field) {
  auto section = field.section();
  Cleanup cleanup;
  cleanup.connected_follows_idle = !section["connected"];
  cleanup.set_idle(section.require("idle").duration_or_never(std::nullopt, 1s));
  cleanup.connected = section["connected"].duration_or_never(cleanup.connected, 1s);
  cleanup.holding = section["holding"].duration_or_never(std::nullopt, 1s);
  cleanup.stuck = section["stuck"].duration_or_never(std::nullopt, 1s);
  cleanup.command = read_command(section["command"], {"owner", "pool"});
  return cleanup;
}

void read_tenancy(Section& section, Pool& pool) {
  for (const char* key : {"max_per_cluster", "allow", "weights"}) {
    if (section[key] && !pool.discovers) section[key].error("only a pool with probe.discover has clusters");
  }
  pool.max_per_cluster = section["max_per_cluster"].integer();
  auto allow = section["allow"].section();
  pool.allow = {allow["min"].integer(),   allow["max"].integer(),         allow["cores"].parse(parse_cores),
                allow["memory"].memory(), allow["gpus"].integer(0, 1024), allow["cleanup_idle"].duration(1s)};
  for (const auto& weight : section["weights"].entries()) {
    const double value = pool.weights[weight.label()] = weight.number().value_or(1);
    if (value < 0.001 || value > 1000) weight.error("must be from 0.001 to 1000");
  }
}

Spend read_spend(Section& section) {
  return {section["per_hour"].number(), section["per_day"].number(), section["per_month"].number()};
}

}  // namespace

std::optional<Budget> read_budget(const Field& field) {
  if (!field) return std::nullopt;
  auto section = field.section();
  Budget budget{read_spend(section)};
  for (const auto kind : {Payer::Kind::account, Payer::Kind::user, Payer::Kind::space}) {
    for (const auto& payer : section[fmt::format("{}s", name_of(kind))].entries()) {
      auto limits = payer.section();
      // Slurm keeps its accounts in lower case, however they were typed.
      const std::string name = kind == Payer::Kind::account ? lower(payer.label()) : payer.label();
      budget.payers[{kind, name}] = read_spend(limits);
    }
  }
  return budget;
}

Pool read_pool(const Field& field, const Schema& schema, bool removed) {
  Pool pool;
  pool.removed = removed;
  pool.name = field.label();
  pool.line = field.line();
  pool.definition = to_yaml(*field.node());
  pool.file = std::filesystem::absolute(field.source().file);
  check_name(pool.name, field);

  auto section = field.section();
  const Field probe = section.require("probe");
  pool.discovers = probe && probe.node()->find("discover") != nullptr;
  if (section["cleanup"]) pool.cleanup = read_cleanup(section["cleanup"]);
  read_tenancy(section, pool);
  pool.budget = read_budget(section["budget"]);
  bool lacks_scaler = false;
  // With no scaler, a pool only cleans up or protects.
  if (section["scaler"] || section["shapes"] || (!pool.cleanup && !pool.discovers)) {
    read_limits(section, pool);
    read_timing(section, pool.defaults);
    lacks_scaler = read_shapes_and_scalers(section, schema, pool);
  } else {
    pool.max = section["max"].integer().value_or(0);
  }
  read_probe(probe, schema, pool);
  if (pool.probe && pool.probe->own_scaler) {
    if (!pool.scalers.empty())
      probe.error("with power_saving, Slurm starts the nodes, and the pool takes no scaler");
    pool.scalers = {pool.probe->own_scaler};
  } else if (lacks_scaler) {
    section.require("scaler");
  }
  if (pool.min_while_connected > 0 && pool.probe && !pool.probe->reports_usage)
    section["min_while_connected"].error("only Dask has clients");
  if (pool.cleanup && pool.probe && !pool.probe->reports_usage)
    section["cleanup"].error("only a Dask cluster can be cleaned up");
  return pool;
}

}  // namespace ebb::policy
