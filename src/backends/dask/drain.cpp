#include "drain.hpp"

#include <algorithm>

#include "ebb/model/resources.hpp"

namespace ebb::dask {
namespace {

using Cause = DrainRefusal::Cause;
using Workers = std::set<std::string, std::less<>>;

constexpr const char* waits_for_tasks = "its scheduler needs it, as for a task that waits for other tasks";
// Of a worker's memory between two heartbeats, above which a scatter is taken to be arriving.
constexpr double growth_at_rest = 1 << 20;

// Whether a closed process has come to rest. The first heartbeat after the close may have been written before
// it, so it takes two.
class RestWatch {
 public:
  explicit RestWatch(WorkerStatus at_close) : latest_(std::move(at_close)) {}

  void note(const WorkerStatus& status) {
    if (status.heard_at == latest_.heard_at) return;
    is_silent_ = false;
    is_working_ = status.executing + status.seceded > 0 || !status.closed;
    const bool grows = calm_heartbeats_ > 0 && status.memory > latest_.memory + growth_at_rest;
    if (grows) calm_heartbeats_ = 0;
    calm_heartbeats_ = is_working_ ? 0 : calm_heartbeats_ + 1;
    latest_ = status;
  }

  [[nodiscard]] bool is_working() const { return is_working_; }
  [[nodiscard]] bool is_decided() const { return is_working_ || calm_heartbeats_ >= 2; }

  // A task that the scheduler counts, and that is not waiting to begin, has a result on its way.
  [[nodiscard]] bool is_at_rest(std::int64_t assigned) const {
    if (is_silent_) return assigned == 0;
    return calm_heartbeats_ >= 2 && static_cast<double>(assigned) <= latest_.not_begun;
  }

  // Dask lets a closed worker begin nothing. A running task may be waiting for one of those that it was
  // given, and one may be pinned to it. But a long queue is served sooner by other workers, and so is one
  // that lacks memory.
  [[nodiscard]] bool should_begin_more() const {
    const bool is_full = latest_.memory_limit > 0 && latest_.memory >= pauses_at * latest_.memory_limit;
    return !is_silent_ && !is_full && latest_.not_begun > 0 && latest_.executing < latest_.threads &&
           (is_working_ || latest_.not_begun <= latest_.threads);
  }

 private:
  WorkerStatus latest_;
  int calm_heartbeats_ = 0;
  bool is_silent_ = true;
  bool is_working_ = false;
};

using Watches = std::map<std::string, RestWatch>;  // by address

class DrainStep {
 public:
  DrainStep(std::shared_ptr<Control> control, DrainTools tools, const Names& workers)
      : control_(std::move(control)), tools_(std::move(tools)), leaving_(workers.begin(), workers.end()) {}

  Task<DrainRefusals> run() {
    co_await look();
    co_await bar(not_joined());
    co_await keep_those_in_use();
    if (!addresses(leaving_, is_open).empty()) {
      co_await keep_those_needed_for_room();
      co_await retire(addresses(leaving_, is_open), false);
    }
    co_await leave_out_those_at_work();
    if (leaving_.empty()) co_return refusals_;

    co_await keep_those_needed_for_room();
    co_await retire(addresses(leaving_, any), false);
    co_await tell_unless_blocked(Order::stay_away, addresses(leaving_, has_nanny));
    // Last, so that the least time is left for a shuffle to begin in.
    co_await keep_those_in_use();
    co_await retire(addresses(leaving_, any), true);
    co_await bar(Names(leaving_.begin(), leaving_.end()));
    co_return refusals_;
  }

  Task<> reopen_all() {
    co_await look();
    co_await control_->tell(Order::reopen, addresses(leaving_, is_closed));
    note_open(leaving_);
  }

 private:
  static bool any(const WorkerStatus& /*status*/) { return true; }
  static bool is_open(const WorkerStatus& status) { return !status.closed; }
  static bool is_closed(const WorkerStatus& status) { return status.closed; }
  static bool has_nanny(const WorkerStatus& status) { return status.has_nanny; }

  [[nodiscard]] std::string name_of(const WorkerStatus& status) const {
    return std::string(worker_of(tools_.naming, status.name));
  }

  [[nodiscard]] Names addresses(const Workers& workers, bool (*wanted)(const WorkerStatus&)) const {
    Names found;
    for (const auto& [address, status] : identity_.workers) {
      if (wanted(status) && workers.contains(name_of(status))) found.push_back(address);
    }
    return found;
  }

  // Takes them out of those that are leaving.
  Names not_joined() {
    Workers absent = std::exchange(leaving_, {});
    for (const auto& [address, status] : identity_.workers) leaving_.insert(absent.extract(name_of(status)));
    return {absent.begin(), absent.end()};
  }

  // Only ebb's own names are never used again.
  Task<> bar(Names names) {
    std::erase_if(names, [&](const std::string& name) { return !tools_.naming.owns(name); });
    if (!names.empty()) co_await control_->bar(std::move(names));
  }

  Task<> look() {
    identity_ = read_identity(co_await control_->call("identity", io::Json::object(), tools_.timeout));
    tools_.port->note(identity_);
  }

  void note_open(const Workers& workers) {
    for (const auto& address : addresses(workers, is_closed)) {
      identity_.workers[address].closed = false;
      tools_.port->expect(address, false);
    }
  }

  // Nothing if it is not allowed.
  Task<std::optional<io::Json>> tell_unless_blocked(Order order, Names those) {
    std::optional<io::Json> replies(std::in_place);
    try {
      if (!those.empty()) replies.emplace(co_await control_->tell(order, std::move(those)));
    } catch (const Blocked&) {
      replies.reset();
    }
    co_return replies;
  }

  Task<> refuse(Workers workers, DrainRefusal refusal) {
    if (workers.empty()) co_return;
    if (has_retired_) co_await look();
    const auto reopened = co_await tell_unless_blocked(Order::reopen, addresses(workers, is_closed));
    if (reopened) note_open(workers);
    for (const auto& [address, status] : identity_.workers) {
      // Work would wait for ever on one that stays closed, whereas Dask gets over its leaving.
      if (status.closed && refusal.cause == Cause::running_work) continue;
      refusal.name = name_of(status);
      if (workers.contains(refusal.name) && leaving_.erase(refusal.name) > 0) refusals_.push_back(refusal);
    }
  }

  // Dask's own guard misses a shuffle that is about to begin, and older releases have none.
  Task<> keep_those_in_use() {
    if (leaving_.empty()) co_return;
    io::Json all{{"n", unbounded}};
    const auto may_go =
        read_addresses(co_await control_->call("workers_to_close", std::move(all), tools_.timeout));
    const bool shuffling =
        read_shuffling(co_await control_->call("get_task_prefix_states", io::Json::object(), tools_.timeout));
    Workers in_use;
    for (const auto& address : addresses(leaving_, any)) {
      const WorkerStatus& status = identity_.workers[address];
      if (shuffling || status.seceded > 0 || !may_go.contains(address)) in_use.insert(name_of(status));
    }
    const DrainRefusal refusal{"", Cause::running_work, shuffling ? "a shuffle is running" : waits_for_tasks};
    co_await refuse(std::move(in_use), refusal);
  }

  Task<> keep_those_needed_for_room() {
    const State state = co_await tools_.read();
    const Names needed = needed_for_results(state, tools_.naming, Names(leaving_.begin(), leaving_.end()));
    co_await refuse(Workers(needed.begin(), needed.end()), DrainRefusal());
  }

  // Closes the processes, and moves their results.
  Task<> retire(Names those, bool remove) {
    if (those.empty()) co_return;
    has_retired_ = true;
    for (const auto& address : those) tools_.port->expect(address, true);
    io::Json arguments{{"workers", those}, {"close_workers", remove}, {"remove", remove}};
    const auto retired =
        read_addresses(co_await control_->call("retire_workers", std::move(arguments), longest_retirement));
    Workers stay;
    for (const auto& address : those) {
      if (!retired.contains(address)) stay.insert(name_of(identity_.workers[address]));
    }
    const DrainRefusal refusal{"", Cause::results,
                               "it holds an actor, or results that no other worker takes"};
    co_await refuse(std::move(stay), refusal);
  }

  // A task may wait for others without telling its scheduler, and those may have no other worker to run on.
  Task<> keep_those_that_wait(Names working) {
    const auto stacks = co_await tell_unless_blocked(Order::show_stacks, working);
    if (!stacks) co_return;
    Workers waiting;
    for (const auto& address : working) {
      const io::Json& stack = io::at(*stacks, {address.c_str()});
      if (read_waits_for_cluster(stack)) waiting.insert(name_of(identity_.workers[address]));
    }
    const DrainRefusal refusal{"", Cause::running_work, waits_for_tasks};
    co_await refuse(std::move(waiting), refusal);
  }

  Task<Watches> watch_heartbeats() {
    co_await look();
    Watches watches;
    for (const auto& address : addresses(leaving_, any)) watches.emplace(address, identity_.workers[address]);
    const Duration patience = longest_silence(identity_.workers.size());
    const auto is_decided = [](const auto& entry) { return entry.second.is_decided(); };
    for (const Instant deadline = io::now() + patience;
         io::now() < deadline && !std::ranges::all_of(watches, is_decided);) {
      co_await io::sleep_for(patience / 16);
      co_await look();
      std::erase_if(watches, [&](const auto& entry) { return !identity_.workers.contains(entry.first); });
      for (auto& [address, watch] : watches) watch.note(identity_.workers[address]);
    }
    co_return watches;
  }

  Task<> leave_out_those_at_work() {
    if (leaving_.empty()) co_return;
    const Watches watches = co_await watch_heartbeats();
    const State state = co_await tools_.read();
    Names working;
    for (const auto& [address, watch] : watches) {
      if (watch.is_working()) working.push_back(address);
    }
    std::int64_t assigned = 0;
    for (const auto& row : state.page.rows) assigned += row.processing;
    if (state.counts.runnable > assigned) co_await keep_those_that_wait(std::move(working));

    Names held_back;
    for (const auto& [address, watch] : watches) {
      if (watch.should_begin_more()) held_back.push_back(address);
    }
    const auto begun = co_await tell_unless_blocked(Order::begin_assigned, std::move(held_back));
    for (const auto& row : state.page.rows) {
      const auto watch = watches.find(row.address);
      if (watch == watches.end() || !watch->second.is_at_rest(row.processing) ||
          (begun && watch->second.should_begin_more()))
        leaving_.erase(std::string(worker_of(tools_.naming, row.name)));
    }
  }

  std::shared_ptr<Control> control_;
  DrainTools tools_;
  Workers leaving_;  // those that this step may still remove
  Identity identity_;
  bool has_retired_ = false;  // so the identity may be out of date
  DrainRefusals refusals_;
};

}  // namespace

Task<DrainRefusals> drain_workers(std::shared_ptr<Control> control, DrainTools tools, Names workers) {
  DrainStep step(std::move(control), std::move(tools), workers);
  co_return co_await step.run();
}

Task<> reopen_workers(std::shared_ptr<Control> control, DrainTools tools, Names workers) {
  DrainStep step(std::move(control), std::move(tools), workers);
  co_await step.reopen_all();
}

Task<DrainRefusals> drain_by_api(Scheduler* scheduler, DrainTools tools, Names workers) {
  const State state = co_await tools.read();
  const bool tasks_run =
      std::ranges::any_of(state.page.rows, [](const WorkerRow& row) { return row.processing > 0; });
  const Workers leaving(workers.begin(), workers.end());
  const Workers needed(std::from_range, needed_for_results(state, tools.naming, workers));
  std::map<std::string, std::string> asked;  // by address
  Names addresses;
  for (const auto& row : state.page.rows) {
    const std::string name(worker_of(tools.naming, row.name));
    if (!leaving.contains(name)) continue;
    asked[row.address] = name;
    if (!tasks_run && !needed.contains(name)) addresses.push_back(row.address);
  }
  std::set<std::string> retired;
  if (!addresses.empty()) retired = co_await scheduler->retire_by_api(std::move(addresses));
  DrainRefusals refusals;
  for (const auto& [address, name] : asked) {
    if (retired.contains(address)) continue;
    refusals.push_back(tasks_run
                           ? DrainRefusal{name, Cause::running_work,
                                          "tasks are running, and the HTTP API cannot drain it beside them"}
                           : DrainRefusal{name});
  }
  co_return refusals;
}

}  // namespace ebb::dask
