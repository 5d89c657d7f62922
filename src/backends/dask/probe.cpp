#include <algorithm>
#include <unordered_map>

#include "demand.hpp"
#include "drain.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/naming.hpp"
#include "lease.hpp"

namespace ebb::dask {
namespace {

// Of "tcp://10.0.0.1:4321" or "tls://[::1]:4321".
std::string host_in(std::string_view address) {
  address = address.substr(address.rfind('/') + 1);
  std::string host(address.substr(0, address.rfind(':')));
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  return host;
}

class DaskProbe : public runtime::Probe, public std::enable_shared_from_this<DaskProbe> {
 public:
  DaskProbe(Connection connection, const runtime::Context& context, std::shared_ptr<const policy::Pool> pool)
      : connection_(std::move(connection)),
        scheduler_(connection_.transport, connection_.label, connection_.timeout, pacer()),
        port_(connection_, *pool),
        lease_(scheduler_, connection_, context, *pool),
        naming_(context.owner, context.pool),
        changed_(context.changed),
        pool_(std::move(pool)) {}

  Task<bool> changed() override {
    if (listening_) co_return false;
    const Counts counts = co_await scheduler_.counts();
    checked_ = {counts, io::now()};
    co_return counts != observed_;
  }

  Task<Observation> observe(runtime::Question question) override {
    Notebooks notebooks;
    if (pool_->cleanup) notebooks = co_await scheduler_.notebooks();
    State state = co_await read();
    const auto needs_survey = [&] {
      return !state.plugin_drains && !pool_->shapes.empty() && port_.is_due(state, question.has_workers);
    };
    // Workers from before a reload or a restart must not be replaced on the guess that they can be drained.
    if (!observed_ && question.has_workers && needs_survey()) {
      co_await port_.survey(state);
      state = co_await read();
    }
    if (!port_.problem().empty()) has_api_ = co_await scheduler_.has_api();
    if (state.from_plugin && !listening_) io::spawn(listen(weak_from_this()));
    if (needs_survey()) io::spawn(survey(shared_from_this(), state));

    Observation observation;
    observation.work_noun = "task";
    observation.scheduler_address = connection_.scheduler_address.value_or(state.page.scheduler_address);
    if (observation.scheduler_address.empty())
      throw Failure("it does not say its address; set probe.scheduler");
    add_way_of_draining(state, observation);
    if (scheduler_.plugin_refuses())
      observation.notices.push_back(
          {"plugin", "ebb's plugin refuses the token, so ebb works without it; see probe.token_file"});
    observation.heartbeat = longest_silence(state.page.rows.size());
    for (const auto& shape : pool_->shapes) {
      observation.kinds.push_back({shape.name, shape.size});
      observation.kinds.back().size.millicores =
          std::max<std::int64_t>(1, shape.size.millicores / one_core) * one_core;
    }
    add_members(state, observation);
    add_demand(state.tasks, observation);
    for (auto& demand : observation.demand)
      demand.revision = static_cast<std::uint64_t>(state.counts.withdrawn + port_.withdrawals());
    // It reckons in threads, which tells nothing of tasks that need resources.
    const auto is_plain = [](const TaskGroup& group) { return group.resources.empty(); };
    if (state.tasks.size() <= 1 && std::ranges::all_of(state.tasks, is_plain))
      observation.graph = state.graph;
    add_usage(state, notebooks, observation);
    const auto ours = std::ranges::count_if(observation.members,
                                            [&](const Member& member) { return naming_.owns(member.name); });
    observation.floor = {
        workers_for_results(*pool_, state.page.rows, state.held_bytes, static_cast<int>(ours)),
        "the results held"};
    if (state.counts.clients > port_.clients_without_user() &&
        pool_->min_while_connected >= observation.floor.workers) {
      observation.floor = {pool_->min_while_connected, "min_while_connected"};
    }
    observed_ = state.counts;
    co_return observation;
  }

  Task<DrainRefusals> drain(Names workers) override {
    const bool had_control = plugin_drains_ || port_.problem().empty();
    const auto control = co_await open_control();
    if (control) co_return co_await drain_workers(control, tools(), std::move(workers));
    // The scheduler itself may be away, or the plan must first learn that it has a lesser way.
    if (had_control) throw Failure("{}", port_.problem());
    if (has_api_) co_return co_await drain_by_api(&scheduler_, tools(), std::move(workers));
    co_return DrainRefusals();
  }

  Task<> admit(std::vector<runtime::Admission> workers) override {
    Names names;
    for (const auto& worker : workers) names.push_back(worker.name);
    const auto control = co_await open_control();
    if (control) co_return co_await reopen_workers(control, tools(), std::move(names));
    if (port_.has_closed_workers()) throw Failure("{}", port_.problem());
  }

  Task<std::string> read_lease() override { return lease_.read(); }
  Task<> write_lease(std::string text) override { return lease_.write(std::move(text)); }

  Task<runtime::Findings> check() override {
    if (!pool_->shapes.empty()) co_await open_control();
    const Observation observation = co_await observe(runtime::Question());
    runtime::Findings findings{
        {Level::info,
         fmt::format("the scheduler answers{}, has {}, and is dialled at {}",
                     has_plugin_ ? " with ebb's plugin" : "",
                     counted(std::ssize(observation.members), "worker"), observation.scheduler_address)}};
    for (const auto& notice : observation.notices) findings.push_back({Level::warning, notice.text});
    if (!pool_->shapes.empty() && !plugin_drains_ && port_.problem().empty())
      findings.push_back({Level::info, "its own port answers, so workers can be drained"});
    if (!observed_ || !observed_->started) {
      findings.push_back({Level::warning,
                          "without prometheus_client on the scheduler, ebb polls large graphs more "
                          "slowly and cannot see tasks that end between two polls"});
    }
    co_return findings;
  }

  [[nodiscard]] Duration read_every() const override {
    return std::max<Duration>(2s, pool_->probe->interval);
  }

 private:
  Task<State> read(bool for_drain = false) {
    State state = co_await read_routes(for_drain);
    plugin_drains_ = state.plugin_drains;
    reported_address_ = state.page.scheduler_address;
    if (!state.from_plugin) {
      for (auto& row : state.page.rows) row.drained = port_.is_closed(row.address);
    }
    co_return state;
  }

  Task<State> read_routes(bool for_drain) {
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

  static Task<> survey(std::shared_ptr<DaskProbe> self, State state) {
    const bool has_news = co_await self->port_.survey(std::move(state));
    if (has_news) self->changed_();
  }

  // Null if neither the plugin nor the port can be reached.
  Task<std::shared_ptr<Control>> open_control() {
    if (!observed_) co_await read();
    if (plugin_drains_) co_return scheduler_.plugin_control();
    auto control = co_await port_.open(reported_address_);
    co_return control;
  }

  DrainTools tools() {
    return {naming_, connection_.timeout, [this] { return read(true); }, &port_};
  }

  void add_way_of_draining(const State& state, Observation& observation) const {
    observation.drain = state.plugin_drains ? Drain::removes_and_bars : Drain::removes;
    if (state.plugin_is_old)
      observation.notices.push_back(
          {"old plugin", "ebb's plugin is of an older release, and cannot drain; upgrade it"});
    if (state.plugin_drains || port_.problem().empty() || pool_->shapes.empty()) return;
    std::string_view consequence = "so workers leave only while no task runs";
    if (!has_api_) {
      observation.drain = Drain::impossible;
      const bool can_stop = std::ranges::all_of(pool_->scalers, &policy::ScalerSettings::stops_at_once);
      consequence =
          can_stop ? "so workers are stopped only while no client is connected" : "so no worker is stopped";
    }
    observation.notices.push_back(
        {"port", fmt::format("cannot reach the scheduler's own port ({}), {}; {}", port_.problem(),
                             consequence, connection_.advice_on_port)});
  }

  void add_members(const State& state, Observation& observation) const {
    std::unordered_map<std::string_view, std::size_t> positions;
    for (const auto& row : state.page.rows) {
      const auto [position, added] =
          positions.emplace(worker_of(naming_, row.name), observation.members.size());
      if (added) observation.members.push_back({std::string(position->first)});
      Member& member = observation.members[position->second];
      if (!row.paused && !row.drained)
        member.free.add({(row.threads - row.running) * one_core, 0, row.free_resources});
      member.host = host_in(row.address);
      member.busy = member.busy || row.processing > 0;
      member.holds_results = member.holds_results || row.results > 0;
      member.heard_at = std::max(member.heard_at, io::now() - row.silent_for);
      // One process that is open leaves the whole worker open.
      if (!naming_.owns(member.name))
        member.gate = row.drained ? Gate::fenced : Gate::none;
      else if ((state.plugin_drains || port_.problem().empty()) && member.gate != Gate::open)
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

  Connection connection_;
  Scheduler scheduler_;
  PortWatch port_;
  MetadataLease lease_;
  std::string reported_address_;
  Naming naming_;
  std::function<void()> changed_;
  std::shared_ptr<const policy::Pool> pool_;
  std::pair<Counts, Instant> checked_{{}, long_ago};
  std::optional<Counts> observed_;
  bool has_plugin_ = false;
  bool plugin_drains_ = false;
  bool has_api_ = false;
  bool listening_ = false;
  std::int64_t held_bytes_ = 0;
  Counts weighed_for_;
  Instant weighed_at_ = long_ago;
  bool was_busy_ = false;
};

}  // namespace

std::shared_ptr<runtime::Probe> make_probe(Connection connection, const runtime::Context& context,
                                           std::shared_ptr<const policy::Pool> pool) {
  return std::make_shared<DaskProbe>(std::move(connection), context, std::move(pool));
}

}  // namespace ebb::dask
