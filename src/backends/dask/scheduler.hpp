#pragma once

#include <filesystem>

#include "control.hpp"
#include "probe.hpp"
#include "replies.hpp"

namespace ebb::dask {

inline constexpr Duration longest_retirement = 10min;

struct Endpoint {
  io::Url url;
  std::optional<std::filesystem::path> token_file;
  std::optional<std::filesystem::path> ca_file;
};

Transport direct_transport(const Endpoint& endpoint);

// The routes of one scheduler.
class Scheduler {
 public:
  Scheduler(Transport transport, std::string label, Duration timeout, runtime::Pacer& pacer)
      : transport_(std::move(transport)), label_(std::move(label)), timeout_(timeout), pacer_(pacer) {}

  Task<Counts> counts();
  Task<WorkersPage> workers();
  Task<std::int64_t> held_bytes();
  Task<bool> has_api();
  Task<Notebooks> notebooks();
  // Moves the workers' results away and removes them, running tasks or not. Returns the addresses that went.
  Task<std::set<std::string>> retire_by_api(Names addresses);

  // Nothing if there is no plugin, or it refuses the token.
  Task<std::optional<State>> plugin_state();
  [[nodiscard]] bool plugin_refuses() const { return plugin_refuses_; }
  // Returns once the plugin's version is another, or after a while.
  Task<std::string> next_version(std::string version);
  // It must not outlive this.
  std::shared_ptr<Control> plugin_control();

 private:
  class PluginControl;

  Task<io::Response> send(io::Request request);
  Task<io::Response> ask(std::string route);
  Task<std::string> get(std::string route);
  Task<io::Json> post(std::string route, io::Json body, Duration timeout);

  Transport transport_;
  std::string label_;
  Duration timeout_;
  runtime::Pacer& pacer_;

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

}  // namespace ebb::dask
