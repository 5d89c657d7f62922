#pragma once

#include <filesystem>

#include "ebb/probes/dask_probe.hpp"
#include "ebb/probes/dask_replies.hpp"

namespace ebb::probes::dask {

using io::Task;

struct Endpoint {
  io::Url url;
  std::optional<std::filesystem::path> token_file;
  std::optional<std::filesystem::path> ca_file;
};

Transport direct_transport(const Endpoint& endpoint);

// The routes of one scheduler.
class Scheduler {
 public:
  Scheduler(Transport transport, std::string label, Duration timeout, pool::Pacer& pacer)
      : transport_(std::move(transport)), label_(std::move(label)), timeout_(timeout), pacer_(pacer) {}

  Task<Counts> counts();
  Task<WorkersPage> workers();
  Task<std::int64_t> held_bytes();
  Task<bool> has_api();
  Task<Notebooks> notebooks();
  // Moves the workers' results away and closes them, running tasks or not. Returns the addresses that went.
  Task<Names> retire(Names addresses, bool by_plugin);

  // Nothing if there is no plugin, or it refuses the token.
  Task<std::optional<State>> plugin_state();
  [[nodiscard]] bool plugin_refuses() const { return plugin_refuses_; }
  // Returns once the plugin's version is another, or after a while.
  Task<std::string> next_version(std::string version);
  // The names stand for the workers that have yet to join.
  Task<> tell_plugin(std::string verb, Names addresses, Names names);

 private:
  Task<io::Response> send(io::Request request);
  Task<io::Response> ask(std::string route);
  Task<std::string> get(std::string route);
  Task<std::string> post(std::string route, Names addresses, Names names);

  Transport transport_;
  std::string label_;
  Duration timeout_;
  pool::Pacer& pacer_;

  // What the scheduler offers is found out again now and then, and after a failure, as it may have been
  // replaced.
  Instant metrics_missing_until_ = long_ago;
  Instant api_known_until_ = long_ago;
  bool has_api_ = false;
  Instant jupyter_missing_until_ = long_ago;
  Instant plugin_missing_until_ = long_ago;
  bool plugin_refuses_ = false;
  bool had_plugin_ = false;
};

}  // namespace ebb::probes::dask
