#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "ebb/io/child.hpp"
#include "ebb/io/url.hpp"
#include "state.hpp"

namespace ebb::slurm {

using io::Task;

// A way to ask and tell a Slurm controller. Each call throws Failure unless it gets a whole answer.
class Controller {
 public:
  virtual ~Controller() = default;

  virtual Task<Activity> activity() = 0;
  // Those that wait or hold nodes, and perhaps some that have ended.
  virtual Task<> jobs(JobVisitor visit) = 0;
  // All of them if no name is given.
  virtual Task<std::vector<Node>> nodes(Names names) = 0;
  // Returns what it prints.
  virtual Task<std::string> scontrol(Names arguments) = 0;

  Task<Configuration> configuration();
  Task<std::vector<Reservation>> reservations();
  Task<> update(Names nodes, NodeUpdate update);
};

// Told how long the controller took over a kind of poll. Reads of the queue have a pace of their own.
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
};

// The same for all ways of naming one cluster's slurm.conf.
std::string cluster_of(const CommandOptions& options);
// Ours, so that Slurm's commands print what ebb can read.
io::Environment environment_for(const CommandOptions& options);
// Polls through slurmrestd. That serves no slurm.conf and makes no reservations, so the rest goes through
// scontrol.
std::shared_ptr<Controller> make_rest_controller(RestOptions options, CommandOptions commands,
                                                 LoadMeter meter);

// Through squeue, scontrol and sdiag.
std::shared_ptr<Controller> make_command_controller(CommandOptions options, LoadMeter meter);

}  // namespace ebb::slurm
