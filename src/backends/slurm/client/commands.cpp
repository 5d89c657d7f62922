#include <algorithm>
#include <random>

#include "command_output.hpp"
#include "controller.hpp"
#include "ebb/io/child.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/hostlist.hpp"

namespace ebb::slurm {
namespace {

class CommandController : public Controller {
 public:
  CommandController(CommandOptions options, LoadMeter meter)
      : environment_(environment_for(options)), timeout_(options.timeout), meter_(std::move(meter)) {}

  Task<Activity> activity() override { co_return read_activity(co_await poll("sdiag")); }

  Task<> jobs(JobVisitor visit) override {
    if (release_ == 0) release_ = release_in(trim(co_await poll("squeue --version")));
    std::random_device random;
    const std::string terminator = fmt::format("~{:08x}{:08x}", random(), random());
    Names arguments{"squeue",       "--local",  "--all",    "--noheader",
                    "--states=all", "--sort=i", "--Format", job_format(terminator, release_)};
    // A long queue is never held whole.
    std::exception_ptr failure;
    const std::function<void(std::string&)> take_jobs = [&](std::string& output) {
      const auto last = output.rfind(terminator);
      if (last == std::string::npos) return;
      const auto length = last + terminator.size();
      try {
        read_jobs(std::string_view(output).substr(0, length), terminator, release_, visit);
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
      output.erase(0, length);
    };
    const io::Exit exit = co_await run(std::move(arguments), take_jobs);
    if (failure) std::rethrow_exception(failure);
    read_jobs(exit.output, terminator, release_, visit);
  }

  Task<std::vector<Node>> nodes(Names names) override {
    co_return read_nodes(
        co_await poll("scontrol --local --all --details --future show node", compress_hostlist(names)));
  }

  Task<std::string> scontrol(Names arguments) override {
    arguments.insert(arguments.begin(), {"scontrol", "--local"});
    io::Exit exit = co_await run(std::move(arguments));
    co_return std::move(exit.output);
  }

 private:
  [[nodiscard]] Task<io::Exit> run(Names arguments,
                                   std::function<void(std::string&)> take_output = nullptr) const {
    io::Command command{.arguments = std::move(arguments),
                        .environment = environment_,
                        .timeout = timeout_,
                        .output_limit = std::size_t{1} << 30,
                        .take_output = std::move(take_output)};
    try {
      co_return co_await io::run_successfully(std::move(command));
    } catch (const Failure& failure) {
      const bool silent =
          contains(failure.what(), "Unable to contact") || contains(failure.what(), "did not finish");
      if (silent) throw Silence("{}", failure.what());
      throw;
    }
  }

  // `fixed` is ebb's own words, and `last` one more argument, if not empty.
  Task<std::string> poll(std::string fixed, std::string last = std::string()) {
    const auto parts = words(fixed);
    Names arguments(parts.begin(), parts.end());
    if (!last.empty()) arguments.push_back(last);
    io::Exit exit = co_await run(std::move(arguments));
    meter_(last.empty() ? fixed : fixed + " ...", exit.waited);
    co_return std::move(exit.output);
  }

  io::Environment environment_;
  Duration timeout_;
  LoadMeter meter_;
  int release_ = 0;  // of the commands
};

}  // namespace

std::string cluster_of(const CommandOptions& options) {
  const char* usual = std::getenv("SLURM_CONF");
  const std::filesystem::path conf =
      options.conf.value_or(usual != nullptr ? usual : "/etc/slurm/slurm.conf");
  std::error_code unreadable;
  const auto real = weakly_canonical(conf, unreadable);
  return "slurm " + (unreadable ? conf : real).string();
}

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
