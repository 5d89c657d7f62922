#include "controller.hpp"

#include "command_output.hpp"
#include "ebb/model/hostlist.hpp"

namespace ebb::slurm {

Task<Configuration> Controller::configuration() {
  const Names show_settings{"show", "config"};
  const Names show_partitions{"--all", "--oneliner", "show", "partition"};
  const std::string settings = co_await scontrol(show_settings);
  co_return read_configuration(settings, co_await scontrol(show_partitions));
}

Task<std::vector<Reservation>> Controller::reservations() {
  const Names show{"--oneliner", "show", "reservation"};
  co_return read_reservations(co_await scontrol(show));
}

Task<> Controller::update(Names nodes, NodeUpdate update) {
  if (nodes.empty()) co_return;
  Names arguments{"update", "nodename=" + compress_hostlist(nodes)};
  const auto add = [&](const char* key, const std::optional<std::string>& value) {
    if (value) arguments.push_back(key + *value);
  };
  // Slurm wants as many addresses as names.
  if (update.address) update.address = join(Names(nodes.size(), *update.address), ",");
  add("nodeaddr=", update.address);
  add("extra=", update.extra);
  add("weight=", update.weight);
  add("state=", update.state);
  add("reason=", update.reason);
  co_await scontrol(std::move(arguments));
}

}  // namespace ebb::slurm
