#include "pool_view.hpp"

#include <fmt/core.h>

#include "ebb/model/money.hpp"
#include "ebb/model/units.hpp"
#include "table.hpp"

namespace ebb::cli {

std::string format_heading(const io::Json& pool) {
  const io::Json& workers = pool.at("workers");
  const auto busy = std::count_if(workers.begin(), workers.end(),
                                  [](const io::Json& worker) { return worker.at("busy") == true; });
  Names states{pool.at("healthy") == true ? "healthy" : "UNHEALTHY"};
  if (pool.contains("held_by")) states.emplace_back("standby");
  if (pool.value("use", "") == "stuck") states.emplace_back("stuck");
  for (const char* state : {"paused", "draining", "removed"}) {
    if (pool.at(state) == true) states.emplace_back(state);
  }
  std::string text =
      fmt::format("{}: {}, {} waiting, {} of {} workers, {} busy\n", pool.at("name").get<std::string>(),
                  join(states, ", "), pool.at("pending").dump(), workers.size(), pool.at("max").dump(), busy);
  if (pool.contains("clusters")) {
    text = fmt::format("{}: {}, {}\n", pool.at("name").get<std::string>(), join(states, ", "),
                       counted(pool.at("clusters"), "cluster"));
  }
  if (pool.at("spend_per_hour") > 0 || pool.at("spent_this_month") > 0) {
    const std::string idle = pool.at("idle_per_hour") > 0
                                 ? fmt::format(", {} of it idle", format_amount(pool["idle_per_hour"]))
                                 : "";
    text += fmt::format("  spending {} an hour{}; {} so far this month\n",
                        format_amount(pool["spend_per_hour"]), idle, format_amount(pool["spent_this_month"]));
  }
  if (pool.contains("cleanup")) {
    text += fmt::format("  deleted in {}, once it has been {}\n",
                        format_duration(from_seconds(pool["cleanup"].at("in_seconds"))),
                        pool["cleanup"].at("cause").get<std::string>());
  }
  for (const char* list : {"problems", "notices"}) {
    for (const auto& line : pool.at(list))
      text += fmt::format("  ! {}\n", printable(line.get<std::string>()));
  }
  return text;
}

std::string format_workers(const io::Json& pool, std::size_t most) {
  const io::Json& workers = pool.at("workers");
  if (workers.empty()) return {};
  std::vector<Names> rows{{"WORKER", "SHAPE", "STATE", "AGE", "WHY"}};
  for (std::size_t i = 0; i < std::min(most, workers.size()); ++i) {
    const io::Json& worker = workers[i];
    rows.push_back({worker.at("name"), worker.at("shape"), worker.at("state"),
                    format_duration(from_seconds(worker.at("age_seconds"))), worker.at("why")});
  }
  const std::string rest =
      workers.size() > most ? fmt::format("  and {} more, which `ebb explain` shows\n", workers.size() - most)
                            : "";
  return format_table(rows, "  ") + rest;
}

}  // namespace ebb::cli
