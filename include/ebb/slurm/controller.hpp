#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "ebb/io/async.hpp"
#include "ebb/slurm/state.hpp"

namespace ebb::slurm {

using io::Task;

// A way to ask and tell a Slurm controller. Each call throws Failure unless it gets a whole answer.
class Controller {
 public:
  virtual ~Controller() = default;

  virtual Task<Activity> activity() = 0;
  virtual Task<Configuration> configuration() = 0;
  // Those that wait or hold nodes.
  virtual Task<std::vector<Job>> jobs() = 0;
  // All of them if no name is given.
  virtual Task<std::vector<Node>> nodes(Names names) = 0;
  // By name, how many are free.
  virtual Task<std::map<std::string, std::int64_t>> licenses() = 0;
  virtual Task<> update(Names nodes, NodeUpdate update) = 0;
};

// Told how long the controller took over a kind of request.
using LoadMeter = std::function<void(const std::string& kind, Duration took)>;

struct CommandOptions {
  std::optional<std::filesystem::path> conf;  // slurm.conf, if it is not the default one
  Duration timeout = 30s;
};

// Through squeue, scontrol and sdiag.
std::shared_ptr<Controller> make_command_controller(CommandOptions options, LoadMeter meter);

}  // namespace ebb::slurm
