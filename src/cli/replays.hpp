#pragma once

#include <unistd.h>

#include "cli/commands.hpp"
#include "ebb/daemon/control.hpp"
#include "ebb/sim/replay.hpp"

// What `simulate` and `advise` share.
namespace ebb::cli {

// Shows on standard error how far a long run has come.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(double share, std::string_view words);
  void show(std::size_t done, std::size_t all, std::string_view noun);

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool has_shown_ = false;
  Instant next_at_ = io::now() + 2s;
};

struct ReplayInput {
  sim::SimulatedPool simulated;
  sim::Setup setup;
  sim::Trace trace;
};

ReplayInput read_replay_input(const Options& options);

template <class Step>
auto as_bad_input(std::string_view prefix, const Step& step) {
  try {
    return step();
  } catch (const Failure& failure) {
    throw daemon::BadRequest(fmt::format("{}{}", prefix, failure.what()));
  }
}

std::string describe(const sim::Skipped& skipped);
sim::Skipped all_skipped(const sim::Trace& trace, const sim::Outcome& outcome);
void require_jobs(std::int64_t jobs, const sim::Skipped& skipped, const Options& options);
io::Json json_of(const sim::Outcome& outcome);
std::string yaml_of(const policy::ScaleDown& rule);
std::string seconds(double number);

}  // namespace ebb::cli
