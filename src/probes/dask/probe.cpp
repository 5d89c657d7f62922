#include <algorithm>
#include <unordered_map>

#include "demand.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/naming.hpp"
#include "scheduler.hpp"

namespace ebb::probes::dask {
namespace {

constexpr std::string_view api_advice =
    "add distributed.http.scheduler.api to the scheduler's distributed.scheduler.http.routes, and ebb can "
    "move them";

// Of "tcp://10.0.0.1:4321" or "tls://[::1]:4321".
std::string host_in(std::string_view address) {
  address = address.substr(address.rfind('/') + 1);
  std::string host(address.substr(0, address.rfind(':')));
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  return host;
}

class DaskProbe : public pool::Probe, public std::enable_shared_from_this<DaskProbe> {
 public:
  DaskProbe(Connection connection, const pool::Context& context, std::shared_ptr<const policy::Pool> pool)
      : scheduler_(std::move(connection.transport), std::move(connection.label), connection.timeout, pacer()),
        address_(std::move(connection.scheduler_address)),
        naming_(context.owner, context.pool),
        changed_(context.changed),
        pool_(std::move(pool)) {}

  Task<bool> changed() override {
    if (listening_) co_return false;
    const Counts counts = co_await scheduler_.counts();
    checked_ = {counts, io::now()};
    co_return counts != observed_;
  }

  Task<Observation> observe(pool::Question /*question*/) override {
    const bool moves_results = !pool_->shapes.empty() && co_await scheduler_.has_api();
    Notebooks notebooks;
    if (pool_->cleanup) notebooks = co_await scheduler_.notebooks();
    const State state = co_await read();
    if (state.from_plugin && !listening_) io::spawn(listen(weak_from_this()));

    Observation observation;
    observation.work_noun = "task";
    observation.scheduler_address = address_.value_or(state.page.scheduler_address);
    if (observation.scheduler_address.empty())
      throw Failure("it does not say its address; set probe.scheduler");
    if (!moves_results && !state.from_plugin) observation.why_results_stay = api_advice;
    if (scheduler_.plugin_refuses())
      observation.notices.push_back(
          {"plugin", "ebb's plugin refuses the token, so ebb works without it; see probe.token_file"});
    // Three of the intervals that Dask gives a cluster of this size, or more.
    observation.heartbeat = (state.page.rows.size() < 50 ? 3s : 6s) + 15ms * state.page.rows.size();
    for (const auto& shape : pool_->shapes) {
      observation.kinds.push_back({shape.name, shape.size});
      observation.kinds.back().size.millicores =
          std::max<std::int64_t>(1, shape.size.millicores / one_core) * one_core;
    }
    add_members(state, observation);
    add_demand(state.tasks, observation);
    add_usage(state, notebooks, observation);
    const auto ours = std::ranges::count_if(observation.members,
                                            [&](const Member& member) { return naming_.owns(member.name); });
    observation.floor = {
        workers_for_results(*pool_, state.page.rows, state.held_bytes, static_cast<int>(ours)),
        "the results held"};
    if (state.counts.clients > 0 && pool_->min_while_connected >= observation.floor.workers) {
      observation.floor = {pool_->min_while_connected, "min_while_connected"};
    }
    observed_ = state.counts;
    co_return observation;
  }

  Task<Names> drain(Names workers) override {
    const bool gated = co_await tell_plugin("drain", workers);
    if (!gated && !co_await scheduler_.has_api()) co_return Names{};
    // Without a gate, retiring does not wait for a running task, so the workers are read just before.
    const State state = co_await read(true);
    Names refused;
    const Names addresses = choose_retirees(state, workers, refused);
    if (addresses.empty()) co_return refused;

    const Names retired = co_await scheduler_.retire(addresses, gated);
    for (const auto& row : state.page.rows) {
      const bool stays =
          row.results > 0 && contains(addresses, row.address) && !contains(retired, row.address);
      if (stays) refused.emplace_back(worker_of(row));
    }
    co_return refused;
  }

  Task<> admit(std::vector<pool::Admission> workers) override {
    Names names;
    for (const auto& worker : workers) names.push_back(worker.name);
    co_await tell_plugin("admit", std::move(names));
  }

  Task<pool::Findings> check() override {
    const Observation observation = co_await observe(pool::Question());
    pool::Findings findings{{Level::info, fmt::format("the scheduler answers{}, has {}, and is dialled at {}",
                                                      has_plugin_ ? " with ebb's plugin" : "",
                                                      counted(std::ssize(observation.members), "worker"),
                                                      observation.scheduler_address)}};
    for (const auto& notice : observation.notices) findings.push_back({Level::warning, notice.text});
    if (!observed_ || !observed_->started) {
      findings.push_back({Level::warning,
                          "without prometheus_client on the scheduler, ebb polls large graphs more "
                          "slowly and cannot see tasks that end between two polls"});
    }
    if (!observation.why_results_stay.empty() && !pool_->shapes.empty()) {
      findings.push_back({Level::warning,
                          fmt::format("idle workers stay until their results are released: {}", api_advice)});
    }
    co_return findings;
  }

  [[nodiscard]] Duration read_every() const override {
    return std::max<Duration>(2s, pool_->probe->interval);
  }

 private:
  Task<State> read(bool for_drain = false) {
    auto told = co_await scheduler_.plugin_state();
    has_plugin_ = told.has_value();
    if (told) co_return std::move(*told);
    State state;
    state.counts = checked_.first;
    if (io::now() > std::exchange(checked_.second, long_ago) + 5ms)
      state.counts = co_await scheduler_.counts();
    // This costs much on a large graph, so it is asked for seldom, and only once the results have changed.
    const bool weigh = for_drain || (state.counts != weighed_for_ && io::now() > weighed_at_ + 2s);
    if (weigh && state.counts.held > 0 && !pool_->shapes.empty()) {
      held_bytes_ = co_await scheduler_.held_bytes();
      weighed_for_ = state.counts;
      weighed_at_ = io::now();
    }
    if (state.counts.held == 0) held_bytes_ = 0;
    state.held_bytes = held_bytes_;
    // The workers come last, so that they are the freshest thing known before a stop.
    state.page = co_await scheduler_.workers();
    state.tasks.push_back(estimate_tasks(state.counts, state.page));

    co_return state;
  }

  // Asks the plugin for the next change, over and over. Checks by polling take over if that fails.
  static Task<> listen(std::weak_ptr<DaskProbe> weak) {
    std::string version;
    for (auto self = weak.lock(); self; self = weak.lock()) {
      self->listening_ = true;
      try {
        version = co_await self->scheduler_.next_version(version);
      } catch (const std::exception&) {
        self->listening_ = false;
      }
      self->changed_();
      if (!self->listening_) co_return;
      const Duration pause = self->pool_->probe->interval;
      self.reset();
      co_await io::sleep_for(pause);
    }
  }

  // Returns whether there is a plugin.
  Task<bool> tell_plugin(std::string verb, Names workers) {
    const auto state = co_await scheduler_.plugin_state();
    if (!state) co_return false;
    Names addresses;
    for (const auto& row : state->page.rows) {
      if (contains(workers, worker_of(row))) addresses.push_back(row.address);
    }
    co_await scheduler_.tell_plugin(verb, std::move(addresses), std::move(workers));
    co_return true;
  }

  // With --nworkers, each process adds "-N" to the name.
  [[nodiscard]] std::string_view worker_of(const WorkerRow& row) const {
    const std::string_view name = row.name;
    const auto stem = name.substr(0, name.rfind('-'));
    return is_digits(Naming::id_in(name)) && naming_.owns(stem) ? stem : name;
  }

  void add_members(const State& state, Observation& observation) const {
    std::unordered_map<std::string_view, std::size_t> positions;
    for (const auto& row : state.page.rows) {
      const auto [position, added] = positions.emplace(worker_of(row), observation.members.size());
      if (added) observation.members.push_back({std::string(position->first)});
      Member& member = observation.members[position->second];
      if (!row.paused) member.free.add({(row.threads - row.running) * one_core, 0, row.free_resources});
      member.host = host_in(row.address);
      member.busy = member.busy || row.processing > 0;
      member.holds_results = member.holds_results || row.results > 0;
      member.heard_at = std::max(member.heard_at, io::now() - row.silent_for);
      // One process that is open leaves the whole worker open. ebb closes no gate but its own workers'.
      if (state.from_plugin && naming_.owns(member.name) && member.gate != Gate::open)
        member.gate = row.drained ? Gate::drained : Gate::open;
    }
  }

  void add_usage(const State& state, const Notebooks& notebooks, Observation& observation) {
    const Counts& counts = state.counts;
    const auto busy = std::ranges::count_if(observation.members, &Member::busy);
    std::int64_t running = 0;
    for (const auto& group : state.tasks) running += group.running;
    observation.usage = {busy,
                         std::max<std::int64_t>(0, counts.runnable - running),
                         counts.held > 0 || std::ranges::any_of(observation.members, &Member::holds_results),
                         counts.clients > 0 || notebooks.open,
                         counts.started.has_value(),
                         fmt::format("{} {} {} {} {} {}{}", state.page.scheduler_address,
                                     counts.started.value_or(0), counts.runnable, counts.held, counts.clients,
                                     counts.connections, notebooks.last_activity)};
    const bool was_idle = !std::exchange(was_busy_, busy > 0);
    observation.unseen_work = observed_ && counts.started != observed_->started && was_idle && busy == 0;
  }

  // The addresses of the workers that are idle, as far as the others have room for all results.
  Names choose_retirees(const State& state, const Names& workers, Names& refused) const {
    constexpr double limitless = 1e15;
    const auto room_of = [&](const WorkerRow& row) {
      if (row.paused) return 0.0;
      return row.memory_limit > 0 ? fullest * static_cast<double>(row.memory_limit) : limitless;
    };
    double room = 0;
    std::unordered_map<std::string_view, std::vector<const WorkerRow*>> rows_of;
    for (const auto& row : state.page.rows) {
      if (!row.drained || contains(workers, worker_of(row))) room += room_of(row);
      rows_of[worker_of(row)].push_back(&row);
    }
    Names addresses;
    for (const bool holders : {false, true}) {
      for (const auto& name : workers) {
        const auto& rows = rows_of[name];
        const auto any = [&](auto field) {
          return std::ranges::any_of(rows, [&](auto* row) { return row->*field > 0; });
        };
        if (any(&WorkerRow::processing) || any(&WorkerRow::results) != holders) continue;
        double freed = 0;
        for (const auto* row : rows) freed += room_of(*row);
        if (holders && room - freed <= static_cast<double>(state.held_bytes)) {
          refused.push_back(name);
          continue;
        }
        room -= freed;
        for (const auto* row : rows) addresses.push_back(row->address);
      }
    }
    return addresses;
  }

  Scheduler scheduler_;
  std::optional<std::string> address_;
  Naming naming_;
  std::function<void()> changed_;
  std::shared_ptr<const policy::Pool> pool_;
  std::pair<Counts, Instant> checked_{{}, long_ago};
  std::optional<Counts> observed_;
  bool has_plugin_ = false;
  bool listening_ = false;
  std::int64_t held_bytes_ = 0;
  Counts weighed_for_;
  Instant weighed_at_ = long_ago;
  bool was_busy_ = false;
};

}  // namespace

std::shared_ptr<pool::Probe> make_probe(Connection connection, const pool::Context& context,
                                        std::shared_ptr<const policy::Pool> pool) {
  return std::make_shared<DaskProbe>(std::move(connection), context, std::move(pool));
}

}  // namespace ebb::probes::dask
