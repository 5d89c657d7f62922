#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "ebb/io/child.hpp"
#include "ebb/io/url.hpp"
#include "ebb/slurm/state.hpp"

namespace ebb::slurm {

using io::Task;

// A way to ask and tell a Slurm controller. Each call throws Failure unless it gets a whole answer.
class Controller {
 public:
  virtual ~Controller() = default;

  virtual Task<Activity> activity() = 0;
  virtual Task<Configuration> configuration() = 0;
  // Those that wait or hold nodes, and perhaps some that have ended.
  virtual Task<std::vector<Job>> jobs() = 0;
  // All of them if no name is given.
  virtual Task<std::vector<Node>> nodes(Names names) = 0;
  // By name, how many are free.
  virtual Task<std::map<std::string, std::int64_t>> licenses() = 0;
  virtual Task<> update(Names nodes, NodeUpdate update) = 0;
  // Dynamic nodes. `settings` are words of a slurm.conf node line.
  virtual Task<> create(Names nodes, Names settings) = 0;
  virtual Task<> remove(Names nodes) = 0;
};

// Told how long the controller took over a kind of request.
using LoadMeter = std::function<void(const std::string& kind, Duration took)>;

struct CommandOptions {
  std::optional<std::filesystem::path> conf;  // slurm.conf, if it is not the default one
  Duration timeout = 30s;
  std::string token{};
};

struct RestOptions {
  io::Url url;
  std::optional<std::filesystem::path> token_file;
  Names token_command;
  std::optional<std::filesystem::path> ca_file;
  std::string user;
  bool counts_memory = true;
  bool with_future = false;  // FUTURE nodes are wanted too
};

// Ours, so that Slurm's commands print what ebb can read.
io::Environment environment_for(const CommandOptions& options);
// Through slurmrestd, and through scontrol for what that cannot do.
std::shared_ptr<Controller> make_rest_controller(RestOptions options, CommandOptions commands,
                                                 LoadMeter meter);

// Through squeue, scontrol and sdiag.
std::shared_ptr<Controller> make_command_controller(CommandOptions options, LoadMeter meter);

}  // namespace ebb::slurm
