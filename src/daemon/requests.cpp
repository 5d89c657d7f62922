#include "requests.hpp"

#include "ebb/policy/reader.hpp"

namespace ebb::daemon {
namespace {

using io::Json;

Json texts(const Names& lines) {
  Json list = Json::array();
  for (const auto& line : lines) list.push_back(io::without_secrets(line));
  return list;
}

Json to_json(const engine::Report::Worker& worker) {
  return {{"name", worker.name},
          {"shape", worker.shape},
          {"state", name_of(worker.state)},
          {"busy", worker.busy},
          {"age_seconds", to_seconds(worker.age)},
          {"why", io::without_secrets(worker.why)},
          {"stops_in_seconds", worker.stops_in ? Json(to_seconds(*worker.stops_in)) : Json()}};
}

Json spending(const Daemon& daemon, const std::string& pool) {
  const engine::Spending spent = daemon.engine().spending(pool, io::now());
  return {{"spend_per_hour", spent.per_hour},
          {"spent_today", spent.today},
          {"spent_this_month", spent.this_month}};
}

Json describe(const Daemon& daemon, const engine::Report& report, bool with_waiting) {
  Json json{{"name", report.name},
            {"healthy", report.healthy},
            {"paused", report.hold == plan::Hold::paused},
            {"draining", report.hold == plan::Hold::draining},
            {"removed", report.removed},
            {"pending", report.pending},
            {"min", report.min},
            {"max", report.max},
            {"problems", texts(report.problems)},
            {"notices", texts(report.notices)},
            {"workers", Json::array()}};
  for (const auto& worker : report.workers) json["workers"].push_back(to_json(worker));
  json.update(spending(daemon, report.name));
  json["idle_per_hour"] = report.idle_per_hour;
  if (!report.held_by.empty()) json["held_by"] = report.held_by;
  if (report.clusters) json["clusters"] = *report.clusters;
  if (report.use) json["use"] = name_of(*report.use);
  if (report.countdown)
    json["cleanup"] = {{"in_seconds", to_seconds(report.countdown->left)},
                       {"cause", report.countdown->cause}};
  if (with_waiting) json["waiting"] = Json::array();
  for (const auto& work : report.waiting) {
    json["waiting"].push_back(
        {{"id", work.id}, {"count", work.count}, {"why", io::without_secrets(work.why)}});
  }
  return json;
}

Json status(const Daemon& daemon) {
  Json json{
      {"name", daemon.runtime().owner()}, {"problems", texts(daemon.problems())}, {"pools", Json::array()}};
  json.update(spending(daemon, ""));
  for (const auto& report : daemon.reports(engine::Detail::workers))
    json["pools"].push_back(describe(daemon, report, false));
  return json;
}

Json explain(const Daemon& daemon, const std::string& name) {
  const auto reports = daemon.reports(name, engine::Detail::waiting);
  Json json = describe(daemon, reports.front(), true);
  if (reports.front().clusters) json["pools"] = Json::array();
  for (const auto& report : std::span(reports).subspan(1))
    json["pools"].push_back(describe(daemon, report, true));
  return json;
}

// What a name on the command line stands for: all pools of an entry, or one cluster that an entry has found.
Names pools_named(const engine::Engine& engine, const std::string& name) {
  const Names entries = engine.entries();
  if (contains(entries, name)) return engine.pools_of(name);
  if (engine.policy_of(name) != nullptr) return {name};
  throw BadRequest(fmt::format("there is no pool '{}'{}", excerpt(name),
                               entries.empty() ? "" : policy::suggestion(name, entries)));
}

Json done(const std::string& pool, const std::string& event, const std::string& message, Names workers = {}) {
  io::log(pool, {Level::info, event, message, "", std::move(workers)});
  return {{"message", fmt::format("{}: {}", pool, message)}};
}

Json steer(Daemon& daemon, const std::string& command, const Json& request) {
  const std::string name = request.at("pool");
  const std::string worker = request.value("worker", "");
  const engine::Engine& engine = daemon.engine();
  const Names pools = pools_named(engine, name);
  if (command == "explain") return explain(daemon, name);
  const auto hold = [&](plan::Hold hold, const std::string& message) {
    Json reply = done(name, command, message);
    daemon.runtime().send({name, engine::event::SetHold{hold}});
    return reply;
  };
  if (command == "pause")
    return hold(plan::Hold::paused, "paused; nothing is started or stopped until `ebb resume`");
  if (command == "resume") return hold(plan::Hold::none, "resumed");
  if (command == "drain" && worker.empty())
    return hold(plan::Hold::draining,
                "draining; workers stop as their work ends, and none starts until `ebb resume`");
  if (command != "drain" && command != "retry")
    throw BadRequest("this daemon does not know the command " + excerpt(command));

  const engine::event::Retry retry{worker, request.value("new_settings", false)};
  if (worker.empty()) {
    for (const auto& pool : pools) daemon.runtime().send({pool, retry});
    return done(name, command, "back-offs and work that was set aside are forgotten");
  }
  const auto holder = std::ranges::find_if(pools, [&](const std::string& pool) {
    return engine.has_worker(pool, worker) || (command == "retry" && engine.remembers_node(pool, worker));
  });
  if (holder == pools.end()) throw BadRequest(fmt::format("{} has no worker '{}'", name, excerpt(worker)));
  if (command == "retry") {
    daemon.runtime().send({*holder, retry});
    return done(name, command, fmt::format("calls about {} are tried again at once", worker), {worker});
  }
  const bool is_paused =
      engine.report(*holder, engine::Detail::totals, io::moment()).hold == plan::Hold::paused;
  Json reply = done(
      name, command,
      fmt::format("{} stops once its work has ended{}", worker, is_paused ? " and the pool is resumed" : ""),
      {worker});
  daemon.runtime().send({*holder, engine::event::Dismiss{worker}});
  return reply;
}

}  // namespace

io::Task<Json> handle(Daemon* daemon, Json request) {
  const std::string command = request.at("command");
  Json reply{{"message", "reloaded"}};
  if (command == "reload")
    daemon->reload();
  else
    reply = command == "status" ? status(*daemon) : steer(*daemon, command, request);
  // What the caller has been told is then in the ledger too, unless the disk is slow.
  co_await daemon->runtime().stored(io::now() + 1s);
  co_return reply;
}

}  // namespace ebb::daemon
