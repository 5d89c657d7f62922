#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "completion.hpp"
#include "ebb/cost/tally.hpp"
#include "ebb/daemon/control.hpp"
#include "ebb/io/keeper.hpp"
#include "ebb/io/other_account.hpp"
#include "ebb/policy/load.hpp"

namespace ebb::cli {
namespace {

class Parser {
 public:
  Parser() {
    app_.set_version_flag("-V,--version", "ebb " EBB_VERSION);
    app_.require_subcommand(0, 1);
    app_.fallthrough();
    add_common(&app_, true);

    add_init();
    CLI::App* daemon = add("run", "Run the daemon; SIGHUP reloads the policy", run, false);
    daemon->add_flag("--dry-run", options_.run.dry_run, "Log each decision, and change nothing");
    daemon->add_flag("--reload-on-change", options_.run.reloads_on_change,
                     "Also reload when the policy file changes");
    add("check", "Validate the policy", check)
        ->add_flag("--connect", options_.connect,
                   "Also try each probe and scaler, and the rights that they need");
    add("status", "Show pools, waiting work and workers", status)
        ->add_flag("--watch", options_.watch, "Refresh every second");
    with_pool(add("explain", "Say why each piece of work waits, and why each worker is alive", explain));
    with_pool(add_steering("pause", "Hold all of a pool's actions, also across a restart"));
    with_pool(add_steering("resume", "End a pause or a drain"));
    with_pool(add_steering("drain", "Let work finish, then stop one worker, or all and start none"))
        ->add_option("WORKER", options_.worker, "Only this worker");
    CLI::App* retry =
        with_pool(add_steering("retry", "Forget back-offs, quarantines, and work that was set aside"));
    retry->add_option("WORKER", options_.worker, "Only those of this worker");
    retry->add_flag("--new-settings", options_.new_settings,
                    "Give up the scaler settings that started a worker");
    add_steering("reload", "Make the daemon read its policy again, and report any errors");
    add("why", "For any user: say why your own jobs and clusters wait", why)
        ->add_option("WHAT", options_.subject, "Only this job or cluster");
    add_cost();
    add_replays();
    add("release", "Let go of nodes, jobs and pods, once ebb is stopped for good", release, false);
    add(
        "slurm-prolog", "For PrologSlurmctld: wait until a job's nodes are up",
        [](const Options&) { return run_hook("slurm-prolog"); }, false);
    add("unit-command", "", [](const Options&) -> int { io::become_described_command(); })->group("");
  }

  int execute(int argc, char** argv) {
    // What the shells' completion scripts call.
    if (argc > 1 && argv[1] == std::string_view("--complete")) {
      for (const auto& word : complete(app_, {argv + 2, argv + argc})) fmt::print("{}\n", word);
      return 0;
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : exit_bad_input;
    }
    if (chosen_) return chosen_(options_);
    fmt::print(stderr, "{}", app_.help());
    return exit_bad_input;
  }

 private:
  using Command = std::function<int(const Options&)>;

  void add_common(CLI::App* app, bool reports) {
    app->add_option("-c,--config", options_.policy_file, "The policy (default: /etc/ebb/ebb.yaml)")
        ->type_name("FILE");
    if (reports) app->add_flag("--json", options_.json, "Print JSON");
  }

  CLI::App* add(const std::string& name, const std::string& help, Command command, bool reports = true) {
    CLI::App* added = app_.add_subcommand(name, help);
    added->callback([this, command = std::move(command)] { chosen_ = command; });
    add_common(added, reports);
    return added;
  }

  void add_init() {
    backends::InitOptions& wanted = options_.init;
    CLI::App* command = add("init", "Look at this machine, and print a first policy", init, false);
    command->add_option("--name", wanted.name, "The daemon's name (default: the host's)")->type_name("NAME");
    command->add_flag("--slurm", wanted.slurm, "Scale Slurm's nodes");
    auto* start = command->add_option("--start", wanted.start, "The program that starts a Slurm node");
    auto* stop = command->add_option("--stop", wanted.stop, "The program that stops one");
    start->type_name("FILE")->needs(stop);
    stop->type_name("FILE")->needs(start);
    command->add_option("--dask", wanted.dask, "Scale the scheduler with this dashboard")->type_name("URL");
    command->add_option("--kubeconfig", wanted.kubeconfig, "Scale the Dask clusters in this Kubernetes")
        ->type_name("FILE");
    command->add_option("--namespace", wanted.space, "Where they are (default: the context's)")
        ->type_name("NAME");
  }

  void add_cost() {
    CLI::App* command = add("cost", "Show what has been spent, with or without the daemon", show_cost);
    command->add_option("--by", options_.by, "What each row is; several keys with commas")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->transform(CLI::IsMember(cost::grouping_names, CLI::ignore_case));
    command->add_option("--since", options_.since, "A date, a time, or a duration ago")->type_name("T");
    command->add_option("--until", options_.until, "The same; a date means its start")->type_name("T");
    for (const std::string key : {"user", "account", "namespace", "pool"})
      command->add_option("--" + key, options_.only[key], "Only what this one has cost")->type_name("NAME");
    command->add_flag("--spread", options_.spread, "Share idle and boot cost out in proportion to use");
    command->add_flag("--csv", options_.csv, "Print CSV")->excludes("--json");
  }

  CLI::App* add_replay(const std::string& name, const std::string& help, Command run) {
    CLI::App* command = add(name, help, std::move(run));
    command->add_option("TRACE", options_.trace, "The Standard Workload Format, sacct's output, or ebb.db")
        ->type_name("FILE")
        ->required();
    command->add_option("--pool", options_.pool, "The pool, if the policy has several")->type_name("POOL");
    command->add_option("--boot", options_.boot, "How long a worker takes to boot, as in 3m")
        ->type_name("D")
        ->required();
    command->add_flag("--exclusive", options_.exclusive, "Each job takes whole workers");
    command->add_option("--plot", options_.plot, "Draw the result as SVG")->type_name("FILE");
    command->add_option("--columns", options_.columns, "The columns of sacct output that has no header")
        ->type_name("LIST");
    return command;
  }

  void add_replays() {
    add_replay("simulate", "Replay a job history through a pool's policy; contacts nothing", simulate)
        ->add_flag("--sweep", options_.sweep, "Compare fixed graces and auto, and suggest one");
    CLI::App* command = add_replay(
        "advise", "Say what a job history would cost under ebb, and which policy to write", advise);
    command->add_option("--prices", options_.prices, "A price list to choose shapes from")->type_name("FILE");
    command->add_option("--wait", options_.wait, "The longest mean wait to accept")->type_name("D");
    command->add_option("--buy", options_.buy, "What a bought machine costs: 60% of the rent, or SHAPE=PRICE")
        ->type_name("PRICE");
  }

  CLI::App* add_steering(const std::string& name, const std::string& help) {
    return add(name, help, [name](const Options& options) { return steer(name, options); });
  }

  CLI::App* with_pool(CLI::App* command) {
    command->add_option("POOL", options_.pool, "A pool's name")->required();
    return command;
  }

  CLI::App app_{"Starts workers when Dask or Slurm has work waiting, and stops them when they idle.", "ebb"};
  Options options_;
  Command chosen_;
};

int report(std::string_view prefix, const std::exception& error, int code) {
  std::fflush(stdout);
  std::cerr << prefix << error.what() << '\n';
  return code;
}

}  // namespace
}  // namespace ebb::cli

int main(int argc, char** argv) {
  using namespace ebb;
  try {
    if (argc == 1 && argv[0] == io::keeper_name) return io::run_keeper();
    return cli::Parser().execute(argc, argv);
  } catch (const policy::BadPolicy& error) {
    return cli::report("", error, cli::exit_bad_input);
  } catch (const daemon::BadRequest& error) {
    return cli::report("", error, cli::exit_bad_input);
  } catch (const std::exception& error) {
    return cli::report("ebb: ", error, cli::exit_failure);
  }
}
