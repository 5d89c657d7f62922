#include "daemon.hpp"

#include <csignal>

#include "daemon/user_requests.hpp"
#include "daemon/user_socket.hpp"
#include "ebb/backends/registry.hpp"
#include "ebb/daemon/run.hpp"
#include "ebb/io/child.hpp"
#include "ebb/io/service.hpp"
#include "requests.hpp"

namespace ebb::daemon {
namespace {

// Null unless a pool that has left the policy may still hold something: workers, or nodes that it has closed.
std::shared_ptr<const policy::Pool> read_leftover(const store::StoredPool& stored, bool has_workers) {
  try {
    auto pool = policy::parse_pool(stored.name, stored.definition, stored.file, backends::schema());
    return has_workers || pool->probe->picks_nodes ? pool : nullptr;
  } catch (const policy::BadPolicy&) {
    if (has_workers) throw;
    return nullptr;  // its files have gone too, and what it closed opens by itself
  }
}

void try_to_reload(Daemon* daemon) {
  try {
    daemon->reload();
  } catch (const std::exception&) {
    return;  // it is in the journal
  }
}

// A ConfigMap's files all change at once, when a link moves.
io::Task<> reload_on_change(Daemon* daemon, std::filesystem::path file) {
  const auto version = [&] {
    std::error_code missing;
    return std::pair(canonical(file, missing), last_write_time(file, missing));
  };
  for (auto known = version();;) {
    co_await io::sleep_for(1s);
    if (const auto latest = version(); std::exchange(known, latest) != latest) try_to_reload(daemon);
  }
}

std::string status_line(const std::vector<engine::Report>& reports) {
  std::int64_t pools = 0;
  std::int64_t workers = 0;
  std::int64_t waiting = 0;
  Names unhealthy;
  Names standing_by;
  for (const auto& report : reports) {
    pools += report.clusters ? 0 : 1;
    workers += report.living;
    waiting += report.pending;
    if (!report.healthy) unhealthy.push_back(report.name);
    if (!report.held_by.empty()) standing_by.push_back(report.name);
  }
  const auto listed = [](const char* label, const Names& names) {
    return names.empty() ? "" : label + excerpt(join(names, ", "));
  };
  return fmt::format("{}, {}, {} waiting{}{}", counted(pools, "pool"), counted(workers, "worker"), waiting,
                     listed("; unhealthy: ", unhealthy), listed("; standing by: ", standing_by));
}

}  // namespace

void run(const std::filesystem::path& policy_file, RunOptions options) {
  // Never destroyed, like the event loop: other threads may be at work for it until the process ends.
  static auto* const daemon = new Daemon(policy_file, options.dry_run);
  if (options.reloads_on_change) io::spawn(reload_on_change(daemon, policy_file));
  daemon->run();
}

Daemon::Daemon(std::filesystem::path policy_file, bool dry_run) : policy_file_(std::move(policy_file)) {
  const policy::Policy policy = policy::load(policy_file_, backends::schema());
  state_path_ = policy.state_dir;

  if (!dry_run) state_dir_.emplace(state_path_);
  const auto store = std::make_shared<store::Store>(dry_run ? store::copy_database(database())
                                                            : store::open_database(database()));
  store->follow_clock_since(io::boot_id(), io::moment());
  owner_ = store->setting(owner_key).value_or("");
  runtime_ = std::make_unique<runtime::Runtime>(store, state_path_, backends::schema(),
                                                dry_run ? engine::Mode::dry_run : engine::Mode::act);
  refuse_unsafe(policy);
  adopt(policy);
}

void Daemon::run() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  io::on_signal(SIGTERM, io::stop_loop);
  io::on_signal(SIGINT, io::stop_loop);
  io::on_signal(SIGHUP, [this] { try_to_reload(this); });
  const Handler handler = [this](const io::Json& request) { return handle(this, request); };
  (runtime_->is_dry_run() ? serve_dry_run : serve_control)(state_path_, handler);
  if (!runtime_->is_dry_run()) open_user_socket();
  io::spawn(keep_house());
  io::log("", {Level::info, "started",
               fmt::format("ebb {} is watching {} as {}{}", EBB_VERSION,
                           counted(std::ssize(engine().entries()), "pool"), owner_,
                           runtime_->is_dry_run() ? " (dry run)" : "")});
  io::notify_service_manager("READY=1");
  io::run_loop();
  io::notify_service_manager("STOPPING=1");
  runtime_->send({"", engine::event::Exit{}});
  runtime_->store().note_alive(io::moment());
  runtime_->store().close();
  io::log("", {Level::info, "exiting", "exiting; all workers are left running"});
}

// The pools go on without it. In a pod, nobody would call.
void Daemon::open_user_socket() {
  try {
    serve_users(state_path_, std::bind_front(handle_user, this));
  } catch (const Failure& failure) {
    io::log("", {io::variable("KUBERNETES_SERVICE_HOST").empty() ? Level::warning : Level::debug, "control",
                 fmt::format("users cannot reach ebb: {}", failure.what())});
  }
}

void Daemon::reload() {
  try {
    const policy::Policy policy = policy::load(policy_file_, backends::schema());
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
  if (policy.state_dir != state_path_)
    refuse(policy.state_dir_line, "state_dir cannot change while ebb runs");
  if (policy.bare_pools_line && !engine().entries().empty())
    refuse(*policy.bare_pools_line,
           "nothing follows `pools:`, as if the file were cut off; to drain every pool, write `pools: {}`");
  store::Store& store = runtime_->store();
  if (!store.flush()) throw Failure("the state database cannot be written: {}", store.problem());

  std::int64_t workers = 0;
  for (const auto& stored : store.pools()) {
    const std::int64_t live = store.count_live_workers(stored.name);
    workers += live;
    const auto found = std::ranges::find(policy.pools, stored.name, &policy::Pool::name);
    if (found == policy.pools.end()) continue;
    const policy::Pool& pool = **found;
    const policy::Pool* running = engine().policy_of(pool.name);
    if (running != nullptr && running->discovers && pool.discovers &&
        running->probe->identity != pool.probe->identity)
      refuse(pool.line,
             pool.name + ": another kind of `discover`, or another kubeconfig or context, needs a restart");
    // Only discovery knows the way to the workers of a discovered cluster.
    const bool has_discovered = !store.pools_below(pool.name).empty();
    if (live > 0 && (has_discovered != pool.discovers || (pool.discovers && pool.scalers.empty())))
      refuse(pool.line, fmt::format("{0}: it could not stop the workers that it has; run `ebb drain {0}` "
                                    "first, or give the new pool another name",
                                    pool.name));
  }
  if (policy.name && !owner_.empty() && *policy.name != owner_ && workers > 0)
    refuse(policy.name_line,
           fmt::format("name cannot change from '{}' while it has {}; drain every pool first", owner_,
                       counted(workers, "worker")));
  if (!problems.empty()) throw policy::BadPolicy(std::move(problems));
}

void Daemon::adopt(const policy::Policy& policy) {
  // Whatever can fail comes first.
  std::string owner = policy.name.value_or(owner_);
  if (owner.empty()) owner = default_owner();
  store::Store& store = runtime_->store();
  std::vector<engine::PoolPolicy> leftovers;
  for (const auto& stored : store.pools()) {
    if (std::ranges::count(policy.pools, stored.name, &policy::Pool::name) > 0 ||
        engine().policy_of(stored.name) != nullptr)
      continue;
    if (auto pool = read_leftover(
            stored, store.count_live_workers(stored.name) > 0 || !store.pools_below(stored.name).empty()))
      leftovers.push_back(std::move(pool));
    else
      store.remove_pool(stored.name);
  }
  if (!runtime_->is_dry_run()) metrics_server_.move_to(policy.metrics);

  io::set_log_level(policy.log_level);
  timezone_ = policy.timezone;
  notify_ = runtime_->is_dry_run() ? std::nullopt : policy.notify;
  if (std::exchange(owner_, owner) != owner) store.set_setting(owner_key, owner);
  runtime_->configure(policy, owner, leftovers);
}

io::Task<> Daemon::keep_house() {
  const Duration every = std::min<Duration>(1s, io::watchdog_limit().value_or(1h) / 3);
  for (Instant noted_at = long_ago;;) {
    const auto all = reports(engine::Detail::totals);
    // For a worker that ends while ebb is down, this is the best time known. A quiet daemon writes nothing.
    if (io::now() > noted_at + 5s && std::ranges::any_of(all, &engine::Report::living)) {
      noted_at = io::now();
      runtime_->store().note_alive(io::moment());
    }
    runtime_->tick();
    if (notify_) notifier_.send(*notify_, owner_, alerts_.update(*this, all, *notify_));
    if (state_dir_ && !state_dir_->intact())
      directory_fault_.raise(state_path_.string() +
                             " has been deleted; restart ebb, which will adopt its workers");
    io::notify_service_manager("WATCHDOG=1\nSTATUS=" + status_line(all));
    co_await io::sleep_for(every);
  }
}

std::vector<engine::Report> Daemon::reports(const std::string& entry, engine::Detail detail) const {
  std::vector<engine::Report> all{engine().report(entry, detail, io::moment())};
  std::ranges::move(runtime_->problems(entry), std::back_inserter(all.front().problems));
  if (!all.front().clusters) return all;
  for (const auto& pool : engine().pools_of(entry))
    all.push_back(engine().report(pool, detail, io::moment()));
  return all;
}

std::vector<engine::Report> Daemon::reports(engine::Detail detail) const {
  std::vector<engine::Report> all;
  for (const auto& entry : engine().entries())
    std::ranges::move(reports(entry, detail), std::back_inserter(all));
  return all;
}

Names Daemon::problems() const {
  Names problems = runtime_->problems();
  if (directory_fault_) problems.push_back(directory_fault_.message());
  return problems;
}

}  // namespace ebb::daemon
