#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "ebb/daemon/control.hpp"
#include "ebb/model/units.hpp"
#include "ebb/policy/load.hpp"

namespace ebb::cli {
namespace {

void print_waiting(const io::Json& work, std::string_view indent) {
  const io::Json& wait = work.at("starts_in_seconds");
  std::string when;
  if (!wait.is_null()) {
    const auto time = std::chrono::round<std::chrono::seconds>(from_seconds(wait));
    when = "; it should start " + (wait < 1 ? "at any moment" : "in about " + format_duration(time));
  }
  fmt::print("{}{}{}: {}{}\n", indent, printable(io::text_at(work, {"id"})),
             work.at("count") == 1 ? "" : fmt::format(" ({})", work.at("count").dump()),
             printable(io::text_at(work, {"why"})), when);
}

void print_cluster(const io::Json& cluster) {
  const io::Json& workers = cluster.at("workers");
  fmt::print("{}: {} of {} workers{}\n", printable(io::text_at(cluster, {"name"})), workers.size(),
             cluster.at("max").dump(), cluster.at("waiting").empty() ? ", and nothing waits" : "");
  for (const auto& work : cluster.at("waiting")) print_waiting(work, "  ");
  std::vector<Names> rows;
  for (const auto& worker : workers)
    rows.push_back({worker.at("name"), worker.at("state"), worker.at("why")});
  fmt::print("{}", format_table(rows, "  "));
}

}  // namespace

int why(const Options& options) {
  const io::Json reply = daemon::ask_as_user(policy::load_site(options.policy_file).state_dir,
                                             {{"command", "why"}, {"subject", options.subject}});
  const bool is_empty = reply.at("jobs").empty() && reply.at("clusters").empty();
  if (is_empty && !options.subject.empty())
    throw daemon::BadRequest(
        fmt::format("you have no cluster '{0}', and no job '{0}' of yours waits for ebb's nodes",
                    excerpt(options.subject)));
  if (options.json) {
    fmt::print("{}\n", io::dump_json(reply, 2));
    return 0;
  }
  if (is_empty) fmt::print("nothing of yours waits\n");
  for (const auto& job : reply.at("jobs")) print_waiting(job, "");
  for (const auto& cluster : reply.at("clusters")) print_cluster(cluster);
  return 0;
}

}  // namespace ebb::cli
