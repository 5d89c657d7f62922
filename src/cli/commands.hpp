#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ebb/backends/registry.hpp"
#include "ebb/daemon/run.hpp"

// One function for each command. Each returns its exit code, or throws.
namespace ebb::cli {

inline constexpr int exit_failure = 1;
inline constexpr int exit_bad_input = 2;

struct Options {
  std::filesystem::path policy_file = "/etc/ebb/ebb.yaml";
  bool json = false;
  daemon::RunOptions run;
  bool connect = false;
  bool watch = false;
  bool new_settings = false;
  std::string pool;
  std::string worker;
  std::string subject;
  bool csv = false;
  Names by{"pool"};
  std::map<std::string, std::string> only;  // by the name of a key
  bool spread = false;
  std::string since;
  std::string until;
  backends::InitOptions init;
  std::filesystem::path trace;
  std::string boot;
  bool exclusive = false;
  bool sweep = false;
  std::filesystem::path plot;
  std::string columns;
  std::filesystem::path prices;
  std::string wait;
  std::string buy;
};

int init(const Options& options);
int run(const Options& options);
int release(const Options& options);
// A command that an outside system runs.
int run_hook(const std::string& name);
int check(const Options& options);
int status(const Options& options);
int explain(const Options& options);
int simulate(const Options& options);
int advise(const Options& options);
int show_cost(const Options& options);
int why(const Options& options);
// pause, resume, drain and reload.
int steer(const std::string& command, const Options& options);

}  // namespace ebb::cli
