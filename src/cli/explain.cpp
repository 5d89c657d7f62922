#include "commands.hpp"
#include "ebb/daemon/control.hpp"
#include "ebb/policy/load.hpp"
#include "pool_view.hpp"
#include "table.hpp"

namespace ebb::cli {

namespace {

void print(const io::Json& pool) {
  std::vector<Names> waiting{{"WAITING", "COUNT", "WHY"}};
  for (const auto& work : pool.at("waiting"))
    waiting.push_back({work.at("id"), work.at("count").dump(), work.at("why")});
  fmt::print("{}{}{}", format_heading(pool), waiting.size() > 1 ? format_table(waiting, "  ") : "",
             format_workers(pool, unbounded));
  for (const auto& cluster : pool.value("pools", io::Json::array())) print(cluster);
}

}  // namespace

int explain(const Options& options) {
  const io::Json pool = daemon::ask_daemon(policy::load_site(options.policy_file).state_dir,
                                           {{"command", "explain"}, {"pool", options.pool}});
  if (options.json) {
    fmt::print("{}\n", io::dump_json(pool, 2));
  } else {
    print(pool);
  }
  return 0;
}

}  // namespace ebb::cli
