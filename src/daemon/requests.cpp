#include "ebb/daemon/requests.hpp"

#include "ebb/policy/reader.hpp"

namespace ebb::daemon {
namespace {

using io::Json;

Json texts(const Names& lines) {
  Json list = Json::array();
  for (const auto& line : lines) list.push_back(io::without_secrets(line));
  return list;
}

Json to_json(const pool::Report::Worker& worker) {
  return {{"name", worker.name},
          {"shape", worker.shape},
          {"state", name_of(worker.state)},
          {"busy", worker.busy},
          {"age_seconds", to_seconds(worker.age)},
          {"why", io::without_secrets(worker.why)},
          {"stops_in_seconds", worker.stops_in ? Json(to_seconds(*worker.stops_in)) : Json()}};
}

Json describe(const Daemon& daemon, const pool::Pool& pool, bool with_waiting) {
  const pool::Report report = pool.report(with_waiting);
  Json json{{"name", report.name},
            {"healthy", report.healthy},
            {"paused", report.hold == plan::Hold::paused},
            {"draining", report.hold == plan::Hold::draining},
            {"removed", daemon.is_removed(report.name)},
            {"pending", report.pending},
            {"min", report.min},
            {"max", report.max},
            {"problems", texts(report.problems)},
            {"notices", texts(report.notices)},
            {"workers", Json::array()}};
  for (const auto& worker : report.workers) json["workers"].push_back(to_json(worker));
  if (with_waiting) json["waiting"] = Json::array();
  for (const auto& work : report.waiting) {
    json["waiting"].push_back(
        {{"id", work.id}, {"count", work.count}, {"why", io::without_secrets(work.why)}});
  }
  return json;
}

Json status(const Daemon& daemon) {
  Json json{{"name", daemon.owner()}, {"problems", texts(daemon.problems())}, {"pools", Json::array()}};
  for (const auto& [name, pool] : daemon.pools()) json["pools"].push_back(describe(daemon, *pool, false));
  return json;
}

pool::Pool& pool_named(const Daemon& daemon, const std::string& name) {
  Names names;
  for (const auto& [known, pool] : daemon.pools()) {
    if (known == name) return *pool;
    names.push_back(known);
  }
  throw BadRequest(fmt::format("there is no pool '{}'{}", excerpt(name),
                               names.empty() ? "" : policy::suggestion(name, names)));
}

Json done(const std::string& pool, const std::string& event, const std::string& message, Names workers = {}) {
  io::log(pool, {Level::info, event, message, "", std::move(workers)});
  return {{"message", fmt::format("{}: {}", pool, message)}};
}

}  // namespace

Json handle(Daemon& daemon, const Json& request) {
  const std::string command = request.at("command");
  if (command == "status") return status(daemon);
  if (command == "reload") {
    daemon.reload();
    return {{"message", "reloaded"}};
  }
  const std::string name = request.at("pool");
  pool::Pool& pool = pool_named(daemon, name);
  if (command == "explain") return describe(daemon, pool, true);
  if (command == "pause") {
    daemon.set_hold(name, plan::Hold::paused);
    return done(name, command, "paused; nothing is started or stopped until `ebb resume`");
  }
  if (command == "resume") {
    daemon.set_hold(name, plan::Hold::none);
    return done(name, command, "resumed");
  }
  if (command != "drain") throw BadRequest("this daemon does not know the command " + excerpt(command));
  const std::string worker = request.value("worker", "");
  if (worker.empty()) {
    daemon.set_hold(name, plan::Hold::draining);
    return done(name, command,
                "draining; workers stop as their work ends, and none starts until `ebb resume`");
  }
  if (!pool.dismiss(worker, "an admin drained it")) {
    throw BadRequest(fmt::format("{} has no worker '{}'", name, excerpt(worker)));
  }
  return done(name, command,
              fmt::format("{} stops once its work has ended{}", worker,
                          pool.hold() == plan::Hold::paused ? " and the pool is resumed" : ""),
              {worker});
}

}  // namespace ebb::daemon
