// What this back end adds to ebb, and its part of `ebb init`.
#include "backends/init.hpp"

#include <set>

#include <unistd.h>

#include "backends/slurm/client/controller.hpp"
#include "backends/slurm/client/settings.hpp"
#include "ebb/io/account.hpp"
#include "ebb/model/hostlist.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"
#include "slurm.hpp"

namespace ebb::slurm {
namespace {

using backends::advise;
using backends::init_timeout;
using backends::InitOptions;
using backends::yaml_text;

// Leaves the nodes that are fixed in slurm.conf, run jobs, and that the site has not marked to stay on.
void keep_scalable(std::vector<Node>& nodes, const Configuration& configuration) {
  const std::set<std::string> exempt = exempt_nodes(configuration, nodes);
  std::erase_if(nodes, [&](const Node& node) {
    return node.partitions.empty() || node.state == "FUTURE" || exempt.contains(node.name) ||
           std::ranges::any_of(node.flags, [](const auto& flag) { return flag.starts_with("DYNAMIC"); });
  });
}

// After its first node: "gpu-07" gives "gpu", and then "gpu-2".
std::string shape_name(const std::string& node, std::set<std::string>& taken) {
  std::string stem = Naming::slug(node).substr(0, 12);
  stem.erase(stem.find_last_not_of("0123456789-") + 1);
  if (stem.empty()) stem = "nodes";
  std::string name = stem;
  for (int number = 2; !taken.insert(name).second; ++number) name = fmt::format("{}-{}", stem, number);
  return name;
}

// One shape for each set of nodes that a job could not tell apart.
std::string shape_lines(const std::vector<Node>& nodes) {
  struct Alike {
    std::string description;
    Resources size;
    Names names;
  };
  std::vector<Alike> kinds;
  for (const auto& node : nodes) {
    const std::string kind =
        fmt::format("{}{}{}; in {}", describe(node.size), node.features.empty() ? "" : "; ",
                    join(node.features, ", "), join(node.partitions, ", "));
    auto found = std::ranges::find(kinds, kind, &Alike::description);
    if (found == kinds.end()) found = kinds.insert(found, {kind, node.size, {}});
    found->names.push_back(node.name);
  }
  std::string text;
  std::set<std::string> taken;
  for (const auto& [kind, size, names] : kinds) {
    // Only `simulate` and `advise` need the size, as they ask no scheduler.
    text += fmt::format("      {}: {{nodes: {}, price: 0, cores: {}, memory: {}MiB{}}}   # {}\n",
                        shape_name(names.front(), taken), yaml_text(compress_hostlist(names)),
                        format_cores(size.millicores), std::max<std::int64_t>(1, size.memory / mebibyte),
                        size.amount("gpu") > 0 ? fmt::format(", gpus: {}", size.amount("gpu")) : "",
                        printable(kind));
  }
  return text;
}

std::string node_command(const std::filesystem::path& given, const std::string& verb) {
  const std::string program = given.empty() ? "/etc/ebb/" + verb + "-node" : absolute(given).string();
  if (!std::filesystem::exists(program))
    advise(fmt::format("write {}, which gets the name of a node to {}", program, verb));
  return fmt::format("      {}: [{}, \"{{name}}\"]\n", verb, yaml_text(program));
}

std::string node_pool(const InitOptions& options, const Configuration& configuration,
                      std::vector<Node> nodes) {
  keep_scalable(nodes, configuration);
  if (nodes.empty()) throw Failure("no partition has a node that ebb could start and stop");
  advise("for the service, let ebb update nodes; docs/slurm.md has the two commands, under 'Setting up'");
  std::string text = "  batch:\n    probe:\n      type: slurm\n";
  if (const char* conf = std::getenv("SLURM_CONF"))
    text += fmt::format("      conf: {}\n", yaml_text(std::filesystem::absolute(conf)));
  if (options.start.empty() && runs_own_programs(configuration)) {
    text += "      power_saving: true   # Slurm goes on starting nodes; ebb powers idle ones down\n";
  } else {
    text += "    scaler:\n      type: command\n" + node_command(options.start, "start");
    text += node_command(options.stop, "stop");
    for (const auto& line : missing_power_lines(configuration)) advise("in slurm.conf, write: " + line);
  }
  return text +
         fmt::format(
             "    max: {}\n"
             "    scale_down: {{grace: 5m}}   # how long a node may idle\n"
             "    # ebb stops these nodes when they idle, so take out any that must stay on. Prices are "
             "per hour.\n"
             "    shapes:\n{}",
             nodes.size(), shape_lines(nodes));
}

std::string job_pool(const std::string& user) {
  advise("take the # off `state_dir`, start `ebb run -c FILE`, and set EBB_CONFIG=FILE for Python");
  return fmt::format(R"(  jobs:   # your own clusters from ebb_dask.Cluster; their workers are Slurm jobs
    probe: {{type: dask, discover: {{users: [{}]}}}}
    scaler:
      type: slurm_job
      options: []   # for sbatch, such as --partition=short
      time_limit: 1h
    max: 20
    allow: {{cores: 64, memory: 256GiB}}
    scale_down: {{grace: 1m}}   # how long a worker may idle
    shapes:
      default: {{cores: 4, memory: 8GiB}}
)",
                     yaml_text(user));
}

io::Task<std::string> draft_pool(InitOptions options) {
  const auto controller = make_command_controller({.conf = std::nullopt, .timeout = init_timeout},
                                                  [](const std::string&, Duration) {});
  const Configuration configuration = co_await controller->configuration();
  const io::Account user = co_await io::find_account(::geteuid());
  // The site's nodes are not an ordinary user's to power off.
  if (user.id != 0 && user.name != "ebb" && !configuration.get("SlurmUser").starts_with(user.name + "(") &&
      options.start.empty())
    co_return job_pool(user.name);
  if (hides_cloud_nodes(configuration))
    advise("if slurm.conf has CLOUD nodes, write there: " + with_item(configuration, "PrivateData", "cloud"));
  auto nodes = co_await controller->nodes(Names());
  co_return node_pool(options, configuration, std::move(nodes));
}

}  // namespace

void add_to(backends::Registry& registry) {
  registry.schema.probes["slurm"] = read_probe;
  registry.schema.scalers["slurm_job"] = read_job_scaler;
  registry.drafters.push_back(
      {"Slurm", [](const InitOptions& options) { return options.slurm || !options.start.empty(); },
       draft_pool});
  registry.hooks["slurm-prolog"] = run_prolog;
}

}  // namespace ebb::slurm
