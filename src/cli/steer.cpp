#include "commands.hpp"
#include "ebb/daemon/control.hpp"
#include "ebb/policy/load.hpp"

namespace ebb::cli {

int steer(const std::string& command, const Options& options) {
  const io::Json reply = daemon::ask_daemon(policy::load_site(options.policy_file).state_dir,
                                            {{"command", command},
                                             {"pool", options.pool},
                                             {"worker", options.worker},
                                             {"new_settings", options.new_settings}});
  fmt::print("{}\n", options.json ? io::dump_json(reply, 2) : reply.at("message").get<std::string>());
  return 0;
}

}  // namespace ebb::cli
