#include "daemon/user_requests.hpp"

#include <ranges>

#include "ebb/io/waiting.hpp"
#include "ebb/runtime/discovery.hpp"
#include "ebb/store/ledger.hpp"

namespace ebb::daemon {
namespace {

constexpr std::size_t most_rows = 100'000;

io::Json describe_work(const engine::Report::Work& work) {
  return {{"id", work.id},
          {"count", work.count},
          {"why", io::without_secrets(work.why)},
          {"starts_in_seconds", work.starts_in ? io::Json(to_seconds(*work.starts_in)) : io::Json()}};
}

io::Json describe_cluster(const Daemon& daemon, const engine::Report& report) {
  io::Json cluster{{"name", report.name},
                   {"max", report.max},
                   {"workers", io::Json::array()},
                   {"waiting", io::Json::array()},
                   {"spend_per_hour", daemon.engine().spending(report.name, io::now()).per_hour}};
  for (const auto& worker : report.workers)
    cluster["workers"].push_back(
        {{"name", worker.name}, {"state", name_of(worker.state)}, {"why", io::without_secrets(worker.why)}});
  for (const auto& work : report.waiting) cluster["waiting"].push_back(describe_work(work));
  return cluster;
}

io::Json why(const Daemon& daemon, const std::string& user, const std::string& subject) {
  const engine::Engine& engine = daemon.engine();
  io::Json reply{{"jobs", io::Json::array()}, {"clusters", io::Json::array()}};
  // The tasks of an array wait under its id.
  const std::string job = "job " + subject.substr(0, subject.find('_'));
  for (const auto& entry : engine.entries()) {
    for (const auto& name : engine.pools_of(entry)) {
      const policy::Pool& pool = *engine.policy_of(name);
      if (pool.submitter.user == user &&
          (subject.empty() || name == subject || name.ends_with("/" + subject)))
        reply["clusters"].push_back(
            describe_cluster(daemon, engine.report(name, engine::Detail::waiting, io::moment())));
      if (!pool.probe->picks_nodes || (!subject.empty() && !is_digits(job.substr(4)))) continue;
      for (const auto& work : engine.report(name, engine::Detail::waiting, io::moment()).waiting) {
        if (work.user == user && (subject.empty() || work.id == job))
          reply["jobs"].emplace_back(describe_work(work))["pool"] = name;
      }
    }
  }
  return reply;
}

io::Task<io::Json> own_costs(const Daemon* daemon, std::string user, cost::Query query) {
  const auto named = query.only.try_emplace(cost::Grouping::user, user).first;
  if (named->second != user) throw Failure("only root and ebb's group may see what others have spent");
  query.now = cost::to_millis(io::moment().wall);
  query.timezone = daemon->timezone();
  // However many ask, the ledger is read by one at a time.
  static io::Slots readers;
  const io::Slots::Slot turn = co_await readers.wait();
  co_await daemon->runtime().stored(io::now() + 1s);
  io::Json reply{{"rows", io::Json::array()}};
  const std::function<void()> read = [&, database = daemon->database()] {
    const cost::Rows rows = store::read_costs(database, query);
    if (rows.order.size() > most_rows)
      throw Failure("that is over {} rows; narrow it with --since", most_rows);
    for (const auto& row : rows)
      reply["rows"].push_back({{"key", row.parts()},
                               {"busy", to_amount(row.busy)},
                               {"idle", to_amount(row.idle)},
                               {"boot", to_amount(row.boot)},
                               {"seconds", row.seconds},
                               {"final", row.final},
                               {"estimated", row.estimated},
                               {"unused", to_amount(row.unused)}});
  };
  co_await io::on_another_thread(read);
  co_return reply;
}

io::Json take_cluster(const Daemon& daemon, const io::Account& caller,
                      const runtime::ClusterRequest& request) {
  std::map<std::string, std::shared_ptr<runtime::UserDiscovery>> open;
  for (const auto& entry : daemon.engine().entries()) {
    auto pool = std::dynamic_pointer_cast<runtime::UserDiscovery>(daemon.runtime().discovery(entry));
    if (pool && pool->admits(caller)) open[entry] = std::move(pool);
  }
  if (open.empty())
    throw Failure("no pool admits the user {}; see probe.discover.users in the policy", caller.name);
  const auto chosen = request.entry.empty() && open.size() == 1 ? open.begin() : open.find(request.entry);
  if (chosen == open.end())
    throw Failure("name one of the pools that admit you: {}",
                  join(Names(std::from_range, open | std::views::keys), ", "));
  return chosen->second->take(caller, request);
}

}  // namespace

io::Task<io::Json> handle_user(Daemon* daemon, io::Account caller, runtime::UserRequest request) {
  if (const auto* question = std::get_if<runtime::WhyRequest>(&request))
    co_return why(*daemon, caller.name, question->subject);
  if (const auto* cluster = std::get_if<runtime::ClusterRequest>(&request))
    co_return take_cluster(*daemon, caller, *cluster);
  co_return co_await own_costs(daemon, caller.name, std::get<cost::Query>(std::move(request)));
}

}  // namespace ebb::daemon
