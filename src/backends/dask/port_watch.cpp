#include "port_watch.hpp"

#include <algorithm>

#include "demand.hpp"

namespace ebb::dask {
namespace {

constexpr Duration retry_after = 10s;
constexpr Duration retry_when_empty = 5min;
constexpr Duration routine_survey_every = 1min;
constexpr Duration survey_every = 1500ms;
constexpr std::int64_t most_tasks_to_compare = 10'000;

bool is_idle(const WorkerRow& row) { return row.processing == 0; }

}  // namespace

Task<std::shared_ptr<Control>> PortWatch::open(std::string reported) {
  Names problems;
  std::vector<PortRoute> routes;
  try {
    routes = routes_(reported);
  } catch (const Failure& failure) {
    problems.emplace_back(failure.what());
  }
  std::ranges::stable_partition(routes, [&](const PortRoute& route) { return route.label == last_route_; });
  for (const auto& route : routes) {
    try {
      auto control = co_await open_port(route, timeout_);
      const Identity identity =
          read_identity(co_await control->call("identity", io::Json::object(), timeout_));
      if (!reported.empty() && identity.address != reported) throw Failure("another scheduler answers there");
      note(identity);
      last_route_ = route.label;
      problem_.clear();
      co_return control;
    } catch (const Failure& failure) {
      problems.push_back(fmt::format("{}: {}", route.label, failure.what()));
    }
  }
  problem_ = join(problems, "; ");
  co_return nullptr;
}

// Tasks that wait beside a free thread may mean a worker that someone has closed, or work that none can run.
bool PortWatch::is_due(const State& state, bool has_workers) {
  const auto& rows = state.page.rows;
  const Instant now = io::now();
  const bool has_room = std::ranges::any_of(rows, is_idle) || (rows.empty() && !state.counts.started);
  const bool unserved = has_room && state.counts.runnable > estimate_tasks(state.counts, state.page).running;
  unserved_since_ = unserved ? std::min(unserved_since_, now) : never;
  if (!std::ranges::all_of(rows, is_idle)) task_digests_.clear();

  clients_without_user_ = std::min(clients_without_user_, state.counts.clients);

  if (surveyed_at_ == never) return false;
  const bool is_routine =
      surveyed_at_ == long_ago || (state.counts.runnable > 0 && now > surveyed_at_ + routine_survey_every);
  bool due = now > confirm_at_ || (has_workers && is_routine);
  if (!problem_.empty())
    due = now > surveyed_at_ + (has_workers ? retry_after : retry_when_empty);
  else if (!due && ((unserved && now > unserved_since_ + 1s) || should_count_clients(state)))
    due = now > surveyed_at_ + std::max<Duration>(survey_every, 20ms * rows.size());
  if (due) surveyed_at_ = confirm_at_ = never;
  return due;
}

Task<bool> PortWatch::survey(State state) {
  const auto before = std::tuple(problem_, closed_, withdrawals_, clients_without_user_);
  const auto control = co_await open(state.page.scheduler_address);
  const bool compares = !state.counts.started && state.counts.runnable > 0 &&
                        state.counts.tasks <= most_tasks_to_compare &&
                        std::ranges::all_of(state.page.rows, is_idle);
  try {
    if (control && compares) co_await count_withdrawals(control);
    if (control && should_count_clients(state)) co_await count_clients(control, state.counts);
  } catch (const Failure&) {
    task_digests_.clear();
  }
  surveyed_at_ = io::now();
  co_return before != std::tie(problem_, closed_, withdrawals_, clients_without_user_);
}

void PortWatch::note(const Identity& identity) {
  closed_.clear();
  for (const auto& [address, status] : identity.workers) {
    if (status.closed) closed_.insert(address);
  }
}

void PortWatch::expect(const std::string& address, bool closed) {
  if (closed)
    closed_.insert(address);
  else
    closed_.erase(address);
  confirm_at_ = io::now() + survey_every;
}

bool PortWatch::should_count_clients(const State& state) const {
  const auto key = [](const Counts& counts) {
    return std::tuple(counts.clients, counts.connections, counts.workers);
  };
  return needs_users_ && !state.from_plugin && state.counts.clients > 0 && state.counts.runnable == 0 &&
         key(state.counts) != key(clients_counted_for_);
}

// Only a dump of the cluster names its clients, so all that is large is left out of it.
Task<> PortWatch::count_clients(std::shared_ptr<Control> control, Counts counts) {
  clients_counted_for_ = counts;
  io::Json arguments{{"exclude",
                      {"tasks", "task_groups", "workers", "wants_what", "events", "extensions", "log", "logs",
                       "transition_log", "stimulus_log", "data", "has_what", "config", "versions",
                       "transfer_incoming_log", "transfer_outgoing_log"}}};
  const io::Json dump = co_await control->call("get_cluster_state", std::move(arguments), timeout_);
  clients_without_user_ = read_clients_without_user(dump);
}

// While no task runs, one that had no result and is there no more has been withdrawn.
Task<> PortWatch::count_withdrawals(std::shared_ptr<Control> control) {
  const io::Json holders = co_await control->call("who_has", io::Json::object(), timeout_);
  std::vector<std::size_t> all;
  std::vector<std::size_t> unfinished;
  for (const auto& [key, workers] : holders.items()) {
    all.push_back(std::hash<std::string>()(key));
    if (workers.empty()) unfinished.push_back(all.back());
  }
  std::ranges::sort(all);
  std::ranges::sort(unfinished);
  if (!std::ranges::includes(all, task_digests_)) ++withdrawals_;
  task_digests_ = std::move(unfinished);
}

}  // namespace ebb::dask
