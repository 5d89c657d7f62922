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

Json spending(const Daemon& daemon, const std::string& pool) {
  const plan::Spending spent = daemon.spending(pool);
  return {{"spend_per_hour", spent.per_hour},
          {"spent_today", spent.today},
          {"spent_this_month", spent.this_month}};
}

Json describe(const Daemon& daemon, const pool::Report& report, bool with_waiting) {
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
  json.update(spending(daemon, report.name));
  json["idle_per_hour"] = report.idle_per_hour;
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

void add_pools(const Daemon& daemon, const pool::Entry& entry, bool with_waiting, Json& pools) {
  for (const auto* pool : entry.pools())
    pools.push_back(describe(daemon, pool->report(with_waiting), with_waiting));
}

Json status(const Daemon& daemon) {
  Json json{{"name", daemon.owner()}, {"problems", texts(daemon.problems())}, {"pools", Json::array()}};
  json.update(spending(daemon, ""));
  for (const auto& [name, entry] : daemon.entries()) {
    if (const auto report = entry->report()) json["pools"].push_back(describe(daemon, *report, false));
    add_pools(daemon, *entry, false, json["pools"]);
  }
  return json;
}

// What a name on the command line stands for: an entry of the policy, or one cluster that an entry has found.
struct Target {
  std::string label;
  pool::Entry* entry = nullptr;
  std::vector<pool::Pool*> pools;

  Target(const Daemon& daemon, const std::string& name) : label(name) {
    Names names;
    for (const auto& [known, each] : daemon.entries()) {
      if (names.emplace_back(known) == name) entry = each.get();
    }
    if (entry != nullptr) pools = entry->pools();
    for (auto* pool : daemon.pools()) {
      if (entry == nullptr && pool->fleet().policy().name == name) pools = {pool};
    }
    if (entry != nullptr || !pools.empty()) return;
    throw BadRequest(fmt::format("there is no pool '{}'{}", excerpt(name),
                                 names.empty() ? "" : policy::suggestion(name, names)));
  }

  [[nodiscard]] pool::Pool& pool_with_worker_or_node(const std::string& name) const {
    const auto remembers = [&](const pool::Pool* pool) {
      return pool->fleet().node_healths().contains(name);
    };
    const auto found = std::ranges::find_if(pools, remembers);
    return found != pools.end() ? **found : pool_with(name);
  }

  [[nodiscard]] pool::Pool& pool_with(const std::string& name) const {
    for (auto* pool : pools) {
      const auto* worker = pool->fleet().find(name);
      if (worker != nullptr && worker->state != WorkerState::gone) return *pool;
    }
    throw BadRequest(fmt::format("{} has no worker '{}'", label, excerpt(name)));
  }

  void set_hold(Daemon& daemon, plan::Hold hold) const {
    if (entry != nullptr)
      entry->set_hold(hold);
    else
      pools.front()->set_hold(hold);
    daemon.flush();
  }
};

Json explain(const Daemon& daemon, const Target& target) {
  const auto report = target.entry != nullptr ? target.entry->report() : std::nullopt;
  if (!report) return describe(daemon, target.pools.front()->report(true), true);
  Json json = describe(daemon, *report, true);
  add_pools(daemon, *target.entry, true, json["pools"] = Json::array());
  return json;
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
  const Target target(daemon, name);
  if (command == "explain") return explain(daemon, target);
  if (command == "pause") {
    target.set_hold(daemon, plan::Hold::paused);
    return done(name, command, "paused; nothing is started or stopped until `ebb resume`");
  }
  if (command == "resume") {
    target.set_hold(daemon, plan::Hold::none);
    return done(name, command, "resumed");
  }
  const std::string worker = request.value("worker", "");
  if (command == "retry" && worker.empty()) {
    for (auto* pool : target.pools) pool->retry();
    return done(name, command, "back-offs and work that was set aside are forgotten");
  }
  if (command == "retry") {
    target.pool_with_worker_or_node(worker).retry(worker);
    return done(name, command, fmt::format("calls about {} are tried again at once", worker), {worker});
  }
  if (command != "drain") throw BadRequest("this daemon does not know the command " + excerpt(command));
  if (worker.empty()) {
    target.set_hold(daemon, plan::Hold::draining);
    return done(name, command,
                "draining; workers stop as their work ends, and none starts until `ebb resume`");
  }
  pool::Pool& holder = target.pool_with(worker);
  holder.dismiss(worker, "an admin drained it");
  return done(name, command,
              fmt::format("{} stops once its work has ended{}", worker,
                          holder.hold() == plan::Hold::paused ? " and the pool is resumed" : ""),
              {worker});
}

}  // namespace ebb::daemon
