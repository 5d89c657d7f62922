#include "ebb/daemon/daemon.hpp"

#include <csignal>

#include "ebb/daemon/registry.hpp"
#include "ebb/daemon/requests.hpp"
#include "ebb/io/service.hpp"
#include "ebb/pool/meters.hpp"

namespace ebb::daemon {
namespace {

// Null unless a pool that has left the policy may still hold something: workers, or nodes that it has closed.
std::shared_ptr<const policy::Pool> read_leftover(const store::StoredPool& stored, bool has_workers) {
  try {
    auto pool = policy::parse_pool(stored.name, stored.definition, stored.file, schema());
    return has_workers || pool->probe->picks_nodes ? pool : nullptr;
  } catch (const policy::BadPolicy&) {
    if (has_workers) throw;
    return nullptr;  // its files have gone too, and what it closed opens by itself
  }
}

}  // namespace

Daemon::Daemon(std::filesystem::path policy_file, bool dry_run) : policy_file_(std::move(policy_file)) {
  const policy::Policy policy = policy::load(policy_file_, schema());
  const auto database = policy.state_dir / store::database_name;
  if (!dry_run) state_dir_.emplace(policy.state_dir);
  store_ = std::make_unique<store::Store>(dry_run ? store::copy_database(database)
                                                  : store::open_database(database));
  accounts_ = std::make_unique<pool::Accounts>(*store_, database);
  accounts_->on_change([this] {
    for (auto* pool : pools()) pool->wake();
  });
  meters_ = std::make_unique<pool::Meters>();
  site_ = {store_->setting(owner_key).value_or(""),
           policy.state_dir,
           store_.get(),
           accounts_.get(),
           meters_.get(),
           dry_run};
  refuse_unsafe(policy);
  adopt(policy);
}

Daemon::~Daemon() = default;

void Daemon::run() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  io::on_signal(SIGTERM, io::stop_loop);
  io::on_signal(SIGINT, io::stop_loop);
  io::on_signal(SIGHUP, [this] {
    try {
      reload();
    } catch (const std::exception&) {
      return;  // it is in the journal
    }
  });
  const Handler handler = [this](const io::Json& request) { return handle(*this, request); };
  (site_.dry_run ? serve_dry_run : serve_control)(site_.state_dir, handler);
  io::spawn(keep_house());
  io::log("",
          {Level::info, "started",
           fmt::format("ebb {} is watching {} as {}{}", EBB_VERSION, counted(std::ssize(entries_), "pool"),
                       site_.owner, site_.dry_run ? " (dry run)" : "")});
  io::notify_service_manager("READY=1");
  io::run_loop();
  io::notify_service_manager("STOPPING=1");
  for (auto* pool : pools()) {
    pool->save();
    if (site_.dry_run)
      io::log(pool->fleet().policy().name, {Level::info, "summary", pool->dry_run_summary()});
  }
  store_->note_alive(cost::to_millis(io::moment().wall));
  flush();
  io::log("", {Level::info, "exiting", "exiting; all workers are left running"});
}

void Daemon::reload() {
  try {
    const policy::Policy policy = policy::load(policy_file_, schema());
    refuse_unsafe(policy);
    adopt(policy);
    io::log("", {Level::info, "reloaded", "reloaded " + policy_file_.string()});
  } catch (const std::exception& error) {
    for (const auto line : lines(error.what())) io::log("", {Level::error, "bad_policy", std::string(line)});
    io::log("", {Level::error, "reload_failed", "not reloaded; the old policy stays in force"});
    throw;
  }
}

// Refuses a policy under which a running worker could no longer be found or stopped.
void Daemon::refuse_unsafe(const policy::Policy& policy) {
  std::vector<policy::Problem> problems;
  const auto refuse = [&](int line, std::string message) {
    problems.push_back({policy_file_, line, std::move(message)});
  };
  if (policy.state_dir != site_.state_dir)
    refuse(policy.state_dir_line, "state_dir cannot change while ebb runs");
  if (!store_->flush()) throw Failure("the state database cannot be written: {}", store_->problem());

  std::size_t workers = 0;
  for (const auto& stored : store_->pools()) {
    const auto live = live_workers(stored.name);
    workers += live.size();
    const auto pool = std::ranges::find(policy.pools, stored.name, &policy::Pool::name);
    if (pool == policy.pools.end()) continue;
    const auto stranded = std::ranges::find_if(live, [&](const store::StoredWorker& worker) {
      return (*pool)->scalers.empty() ||
             (*pool)->scalers[(*pool)->shape_or_defaults(worker.record.shape).scaler]->identity !=
                 worker.record.scaler;
    });
    const auto running = entries_.find(stored.name);
    if (running != entries_.end() && (*pool)->discovers && running->second->policy().discovers &&
        running->second->policy().probe->identity != (*pool)->probe->identity) {
      refuse((*pool)->line, stored.name + ": another kubeconfig or context for `discover` needs a restart");
    }
    if (stranded == live.end()) continue;
    refuse((*pool)->line,
           fmt::format("{0}: the new scaler could not stop {1}; run `ebb drain {0}` first, or give the "
                       "new pool another name",
                       stored.name, stranded->record.name));
  }
  if (policy.name && !site_.owner.empty() && *policy.name != site_.owner && workers > 0) {
    refuse(policy.name_line,
           fmt::format("name cannot change from '{}' while it has {}; drain every pool first", site_.owner,
                       counted(static_cast<std::int64_t>(workers), "worker")));
  }
  if (!problems.empty()) throw policy::BadPolicy(std::move(problems));
}

std::vector<store::StoredWorker> Daemon::live_workers(const std::string& entry) {
  auto workers = store_->live_workers(entry, io::moment());
  for (const auto& pool : store_->pools_below(entry))
    std::ranges::move(store_->live_workers(pool, io::moment()), std::back_inserter(workers));
  return workers;
}

void Daemon::adopt(const policy::Policy& policy) {
  // Whatever can fail comes first.
  std::vector<std::shared_ptr<const policy::Pool>> leftovers;
  for (const auto& stored : store_->pools()) {
    const bool in_policy =
        std::ranges::find(policy.pools, stored.name, &policy::Pool::name) != policy.pools.end();
    if (in_policy || entries_.contains(stored.name)) continue;
    const bool has_workers = !live_workers(stored.name).empty() || !store_->pools_below(stored.name).empty();
    if (auto pool = read_leftover(stored, has_workers))
      leftovers.push_back(std::move(pool));
    else
      store_->remove_pool(stored.name);
  }
  std::string owner = policy.name.value_or(site_.owner);
  if (owner.empty()) owner = default_owner();
  if (!site_.dry_run) metrics_server_.move_to(policy.metrics);

  io::set_log_level(policy.log_level);
  accounts_->set_policy(policy);
  if (std::exchange(site_.owner, owner) != owner) {
    store_->set_setting(owner_key, owner);
    for (const auto& [name, entry] : std::exchange(entries_, {})) entry->close();
  }
  for (const auto& leftover : leftovers) entries_[leftover->name] = pool::open_entry(site_, leftover);
  const auto removed_before = std::exchange(removed_, {});
  for (const auto& [name, entry] : entries_) removed_.insert(name);
  for (const auto& pool : policy.pools) {
    removed_.erase(pool->name);
    auto& entry = entries_[pool->name];
    if (entry && entry->policy().discovers != pool->discovers) std::exchange(entry, nullptr)->close();
    if (!entry) entry = pool::open_entry(site_, pool);
    entry->set_policy(pool);
    store_->save_pool({pool->name, pool->definition, pool->file});
  }
  for (const auto& [name, entry] : entries_) {
    entry->set_retiring(removed_.contains(name));
    if (removed_.contains(name) && !removed_before.contains(name)) {
      io::log(name, {Level::info, "removed", "no longer in the policy; its workers stop as their work ends"});
    }
  }
  flush();
}

std::vector<pool::Pool*> Daemon::pools() const {
  std::vector<pool::Pool*> all;
  for (const auto& [name, entry] : entries_) std::ranges::copy(entry->pools(), std::back_inserter(all));
  return all;
}

io::Task<> Daemon::keep_house() {
  const Duration every = std::min<Duration>(1s, io::watchdog_limit().value_or(1h) / 3);
  for (Instant noted_at = long_ago;;) {
    // For a worker that ends while ebb is down, this is the best time known. A quiet daemon writes nothing.
    const auto has_workers = [](const pool::Pool* pool) { return !pool->fleet().workers().empty(); };
    if (io::now() > noted_at + 5s && std::ranges::any_of(pools(), has_workers)) {
      noted_at = io::now();
      store_->note_alive(cost::to_millis(io::moment().wall));
    }
    accounts_->tick();
    drop_drained_pools();
    flush();
    if (state_dir_ && !state_dir_->intact()) {
      directory_fault_.raise(site_.state_dir.string() +
                             " has been deleted; restart ebb, which will adopt its workers");
    }
    io::notify_service_manager("WATCHDOG=1\nSTATUS=" + status_line());
    co_await io::sleep_for(every);
  }
}

void Daemon::flush() {
  const bool was_failing = !store_->problem().empty();
  if (!store_->flush()) {
    store_fault_.raise(
        fmt::format("cannot write the state database ({}); workers keep running, but none is started "
                    "until it can be written",
                    store_->problem()));
    return;
  }
  store_fault_.clear("the state database can be written again");
  if (!was_failing) return;
  for (auto* pool : pools()) pool->wake();
}

void Daemon::drop_drained_pools() {
  std::erase_if(removed_, [&](const std::string& name) {
    if (!entries_.at(name)->holds_nothing()) return false;
    entries_.at(name)->close();
    entries_.erase(name);
    store_->remove_pool(name);
    io::log(name, {Level::info, "removed", "has drained, and is forgotten"});
    return true;
  });
}

Names Daemon::problems() const {
  Names problems;
  for (const io::Fault* fault : {&store_fault_, &directory_fault_}) {
    if (*fault) problems.push_back(fault->message());
  }
  return problems;
}

Names Daemon::unhealthy_pools() const {
  Names names;
  for (const auto& [name, entry] : entries_) {
    if (const auto report = entry->report(); report && !report->healthy) names.push_back(name);
    for (const auto* pool : entry->pools()) {
      if (!pool->healthy()) names.push_back(pool->fleet().policy().name);
    }
  }
  return names;
}

std::string Daemon::status_line() const {
  std::int64_t workers = 0;
  std::int64_t waiting = 0;
  const Names unhealthy = unhealthy_pools();
  const auto all = pools();
  for (const auto* pool : all) {
    workers += std::ssize(pool->fleet().workers());
    for (const auto& demand : pool->fleet().observation().demand) waiting += demand.count;
  }
  return fmt::format("{}, {}, {} waiting{}", counted(std::ssize(all), "pool"), counted(workers, "worker"),
                     waiting, unhealthy.empty() ? "" : "; unhealthy: " + excerpt(join(unhealthy, ", ")));
}

}  // namespace ebb::daemon
