#include <thread>

#include <unistd.h>

#include "commands.hpp"
#include "ebb/daemon/control.hpp"
#include "ebb/policy/load.hpp"
#include "pool_view.hpp"

namespace ebb::cli {
namespace {

constexpr std::size_t workers_shown = 30;

std::string render(const std::filesystem::path& state_dir, const Options& options) {
  const io::Json status = daemon::ask_daemon(state_dir, {{"command", "status"}});
  if (options.json) return io::dump_json(status, options.watch ? -1 : 2) + "\n";
  std::string text;
  for (const auto& problem : status.at("problems"))
    text += fmt::format("! {}\n", printable(problem.get<std::string>()));
  for (const auto& pool : status.at("pools"))
    text += format_heading(pool) + format_workers(pool, workers_shown);
  return text.empty() ? "the policy has no pools\n" : text;
}

// On a terminal it redraws the screen; elsewhere it appends. It outlasts a restart of the daemon.
[[noreturn]] void watch(const std::filesystem::path& state_dir, const Options& options) {
  const bool redraws = ::isatty(STDOUT_FILENO) != 0 && !options.json;
  for (std::string text = render(state_dir, options);;) {
    fmt::print("{}{}{}", redraws ? "\x1b[H\x1b[2J" : "", text, redraws || options.json ? "" : "\n");
    std::fflush(stdout);
    std::this_thread::sleep_for(1s);
    try {
      text = render(state_dir, options);
    } catch (const Failure& failure) {
      text = (options.json ? io::dump_json({{"error", failure.what()}}) : failure.what()) + std::string("\n");
    }
  }
}

}  // namespace

int status(const Options& options) {
  const auto state_dir = policy::load_site(options.policy_file).state_dir;
  if (options.watch) watch(state_dir, options);
  fmt::print("{}", render(state_dir, options));
  return 0;
}

}  // namespace ebb::cli
