#include <algorithm>
#include <random>
#include <unordered_map>

#include "ebb/io/child.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/hostlist.hpp"
#include "ebb/slurm/command_output.hpp"
#include "ebb/slurm/controller.hpp"

namespace ebb::slurm {
namespace {

class CommandController : public Controller {
 public:
  CommandController(CommandOptions options, LoadMeter meter)
      : environment_(environment_for(options)), timeout_(options.timeout), meter_(std::move(meter)) {}

  Task<Activity> activity() override { co_return read_activity(co_await ask("sdiag")); }

  Task<Configuration> configuration() override {
    release_ = release_in(trim(co_await ask("squeue --version")));
    const std::string config = co_await ask("scontrol show config");
    co_return read_configuration(config, co_await ask("scontrol --all --oneliner show partition"));
  }

  Task<std::vector<Job>> jobs() override {
    std::random_device random;
    const std::string terminator = fmt::format("~{:08x}{:08x}", random(), random());
    auto jobs = read_jobs(
        co_await ask("squeue --all --noheader --states=all --Format", job_format(terminator, release_)),
        terminator, release_);
    co_await add_exclusions(&jobs);
    co_return jobs;
  }

  Task<std::vector<Node>> nodes(Names names) override {
    auto nodes =
        read_nodes(co_await ask("scontrol --all --details --future show node", compress_hostlist(names)));
    const auto reserved = [](const Node& node) {
      return node.has("RESERVED") || node.has("MAINTENANCE") || node.has("MAINT");
    };
    if (!names.empty() || std::ranges::none_of(nodes, reserved)) co_return nodes;

    std::unordered_map<std::string, std::string> holders;
    for (auto& record : read_records(co_await ask("scontrol --oneliner show reservation"))) {
      // One that takes only some of a node's cores leaves the rest to all.
      if (record["State"] != "ACTIVE" || record.contains("CoreIDs")) continue;
      for (auto& name : expand_hostlist(record["Nodes"]))
        holders.emplace(std::move(name), record["ReservationName"]);
    }
    for (auto& node : nodes) node.reservation = holders[node.name];
    co_return nodes;
  }

  Task<std::map<std::string, std::int64_t>> licenses() override {
    std::map<std::string, std::int64_t> free;
    for (auto& record : read_records(co_await ask("scontrol --oneliner show license"))) {
      free[record["LicenseName"]] = to_integer(record["Free"]).value_or(0);
    }
    co_return free;
  }

  Task<> update(Names nodes, NodeUpdate update) override {
    if (nodes.empty()) co_return;
    Names arguments{"scontrol", "update", "nodename=" + compress_hostlist(nodes)};
    const auto add = [&](const char* key, const std::optional<std::string>& value) {
      if (value) arguments.push_back(key + *value);
    };
    add("nodeaddr=", update.address);
    add("extra=", update.extra);
    add("weight=", update.weight);
    add("state=", update.state);
    add("reason=", update.reason);
    co_await io::run_successfully(command(std::move(arguments)));
  }

  Task<> create(Names nodes, Names settings) override {
    settings.insert(settings.begin(), {"scontrol", "create", "NodeName=" + compress_hostlist(nodes)});
    co_await io::run_successfully(command(std::move(settings)));
  }

  Task<> remove(Names nodes) override {
    Names arguments{"scontrol", "delete", "NodeName=" + compress_hostlist(nodes)};
    if (!nodes.empty()) co_await io::run_successfully(command(std::move(arguments)));
  }

 private:
  [[nodiscard]] io::Command command(Names arguments) const {
    return {.arguments = std::move(arguments),
            .environment = environment_,
            .timeout = timeout_,
            .output_limit = std::size_t{1} << 30};
  }

  // `fixed` is ebb's own words, and `last` one more argument, if not empty.
  Task<std::string> ask(std::string fixed, std::string last = std::string()) {
    const auto parts = words(fixed);
    Names arguments(parts.begin(), parts.end());
    if (!last.empty()) arguments.push_back(last);
    io::Exit exit;
    try {
      exit = co_await io::run_successfully(command(std::move(arguments)));
    } catch (const Failure& failure) {
      const bool silent =
          contains(failure.what(), "Unable to contact") || contains(failure.what(), "did not finish");
      if (silent) throw Silence("{}", failure.what());
      throw;
    }
    meter_(last.empty() ? fixed : fixed + " ...", exit.waited);
    co_return std::move(exit.output);
  }

  // `squeue --Format` cannot print excluded nodes before 24.05, so they are asked for once for each new job.
  Task<> add_exclusions(std::vector<Job>* jobs) {
    Names unknown;
    for (const auto& job : *jobs) {
      if (job.pending() && !exclusions_.contains(job.id)) unknown.push_back(job.id);
    }
    if (!unknown.empty()) {
      std::string output;
      try {
        // One job costs the controller nearly nothing, and several cost as much as all.
        const std::string fixed = "squeue --all --noheader --states=PENDING --format=%A,%x";
        if (unknown.size() == 1)
          output = co_await ask(fixed + " --jobs", unknown[0]);
        else
          output = co_await ask(fixed);
      } catch (const Failure& failure) {
        if (!contains(failure.what(), "Invalid job id")) throw;
      }
      for (const auto line : lines(output)) {
        exclusions_[std::string(line.substr(0, line.find(',')))] = trim(line.substr(line.find(',') + 1));
      }
    }
    std::unordered_map<std::string, std::string> current;
    for (auto& job : *jobs) {
      if (job.pending()) job.excluded_nodes = current[job.id] = exclusions_[job.id];
    }
    exclusions_ = std::move(current);
  }

  io::Environment environment_;
  Duration timeout_;
  LoadMeter meter_;
  int release_ = 0;  // of the commands, as of the latest configuration()
  std::unordered_map<std::string, std::string> exclusions_;
};

}  // namespace

io::Environment environment_for(const CommandOptions& options) {
  io::Environment environment = io::inherited_environment();
  // These would filter or reshape the output without a word.
  std::erase_if(environment, [](const auto& entry) {
    return entry.first.starts_with("SQUEUE_") || entry.first.starts_with("SCONTROL_") ||
           entry.first == "SLURM_CLUSTERS";
  });
  environment["SLURM_TIME_FORMAT"] = "%s";
  environment["SLURM_BITSTR_LEN"] = "0";
  if (options.conf) environment["SLURM_CONF"] = *options.conf;
  if (!options.token.empty()) environment["SLURM_JWT"] = options.token;
  return environment;
}

std::shared_ptr<Controller> make_command_controller(CommandOptions options, LoadMeter meter) {
  return std::make_shared<CommandController>(std::move(options), std::move(meter));
}

}  // namespace ebb::slurm
