

#include <algorithm>
#include <unordered_map>

#include "ebb/model/failure.hpp"
#include "ebb/model/naming.hpp"
#include "scheduler.hpp"

namespace ebb::probes::dask {
namespace {

// Dask starts to spill at this share of a worker's memory, so results are never packed tighter.
constexpr double fullest = 0.6;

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

class DaskProbe : public pool::Probe {
 public:
  DaskProbe(Connection connection, const pool::Context& context, std::shared_ptr<const policy::Pool> pool)
      : scheduler_(std::move(connection.transport), std::move(connection.label), connection.timeout, pacer()),
        address_(std::move(connection.scheduler_address)),
        naming_(context.owner, context.pool),
        pool_(std::move(pool)) {}

  Task<bool> changed() override {
    const Counts counts = co_await scheduler_.counts();
    checked_ = {counts, io::now()};
    co_return counts != observed_;
  }

  Task<Observation> observe(pool::Question /*question*/) override {
    const bool has_api = !pool_->shapes.empty() && co_await scheduler_.has_api();
    // The workers page comes last, so that it is the freshest thing known before a stop.
    Counts counts = checked_.first;
    if (io::now() > std::exchange(checked_.second, long_ago) + 5ms) counts = co_await scheduler_.counts();
    const WorkersPage page = co_await scheduler_.workers();

    Observation observation;
    observation.work_noun = "task";
    observation.scheduler_address = address_.value_or(page.scheduler_address);
    if (observation.scheduler_address.empty())
      throw Failure("it does not say its address; set probe.scheduler");
    if (!has_api) observation.why_results_stay = api_advice;
    // Three of the intervals that Dask gives a cluster of this size, or more.
    observation.heartbeat = 3s + 15ms * page.rows.size();
    for (const auto& shape : pool_->shapes) {
      const auto threads = std::max<std::int64_t>(1, shape.size.millicores / one_core);
      observation.kinds.push_back({shape.name, {threads * one_core, shape.size.memory}});
    }
    const std::int64_t running = add_members(page, observation);
    // Waiting and running add up to one reading of the total, so a task that starts in between counts once.
    if (const auto waiting = std::min<std::int64_t>(counts.runnable - running, unbounded); waiting > 0) {
      observation.needs.push_back({.per_piece = {one_core}});
      observation.demand.push_back({"tasks", static_cast<int>(waiting), {Part{}}});
    }
    observation.usage = {running,
                         std::max<std::int64_t>(0, counts.runnable - running),
                         counts.held > 0 || std::ranges::any_of(observation.members, &Member::holds_results),
                         counts.clients > 0,
                         counts.started.has_value(),
                         fmt::format("{} {} {} {} {} {}", page.scheduler_address, counts.started.value_or(0),
                                     counts.runnable, counts.held, counts.clients, counts.connections)};
    const bool was_idle = std::exchange(last_running_, running) == 0;
    observation.unseen_work = observed_ && counts.started != observed_->started && was_idle && running == 0;
    observed_ = counts;
    co_return observation;
  }

  Task<Names> drain(Names workers) override {
    if (!co_await scheduler_.has_api()) co_return Names{};
    std::int64_t held_bytes = 0;
    if (observed_ && observed_->held > 0) held_bytes = co_await scheduler_.held_bytes();
    // Retiring does not wait for a running task, so the page is read just before.
    const WorkersPage page = co_await scheduler_.workers();
    Names refused;
    Names addresses = choose_retirees(page, workers, held_bytes, refused);
    if (addresses.empty()) co_return refused;

    const Names retired = co_await scheduler_.retire(addresses);
    for (const auto& row : page.rows) {
      const bool stays =
          row.results > 0 && contains(addresses, row.address) && !contains(retired, row.address);
      if (stays) refused.emplace_back(worker_of(row));
    }
    co_return refused;
  }

  Task<pool::Findings> check() override {
    const Observation observation = co_await observe(pool::Question());
    pool::Findings findings{{Level::info, fmt::format("the scheduler answers, has {}, and is dialled at {}",
                                                      counted(std::ssize(observation.members), "worker"),
                                                      observation.scheduler_address)}};
    if (!observed_ || !observed_->started) {
      findings.push_back({Level::warning,
                          "without prometheus_client on the scheduler, ebb polls large graphs more "
                          "slowly and cannot see tasks that end between two polls"});
    }
    if (!observation.why_results_stay.empty()) {
      findings.push_back({Level::warning,
                          fmt::format("idle workers stay until their results are released: {}", api_advice)});
    }
    co_return findings;
  }

  [[nodiscard]] Duration read_every() const override {
    return std::max<Duration>(2s, pool_->probe->interval);
  }

 private:
  // With --nworkers, each process adds "-N" to the name.
  [[nodiscard]] std::string_view worker_of(const WorkerRow& row) const {
    const std::string_view name = row.name;
    const auto stem = name.substr(0, name.rfind('-'));
    return is_digits(Naming::id_in(name)) && naming_.owns(stem) ? stem : name;
  }

  // Returns how many tasks are running.
  std::int64_t add_members(const WorkersPage& page, Observation& observation) const {
    std::unordered_map<std::string_view, std::size_t> positions;
    std::int64_t running = 0;
    for (const auto& row : page.rows) {
      const auto [position, added] = positions.emplace(worker_of(row), observation.members.size());
      if (added) observation.members.push_back({std::string(position->first)});
      Member& member = observation.members[position->second];
      running += std::min(row.processing, row.threads);
      member.free.millicores += std::max<std::int64_t>(0, row.threads - row.processing) * one_core;
      member.host = host_in(row.address);
      member.busy = member.busy || row.processing > 0;
      member.holds_results = member.holds_results || row.results > 0;
      member.heard_at = std::max(member.heard_at, io::now() - row.silent_for);
    }
    return running;
  }

  // The addresses of the workers that are idle, as far as the others have room for all results.
  Names choose_retirees(const WorkersPage& page, const Names& workers, std::int64_t held_bytes,
                        Names& refused) const {
    constexpr double limitless = 1e15;
    const auto room_of = [&](const WorkerRow& row) {
      return row.memory_limit > 0 ? fullest * static_cast<double>(row.memory_limit) : limitless;
    };
    double room = 0;
    std::unordered_map<std::string_view, std::vector<const WorkerRow*>> rows_of;
    for (const auto& row : page.rows) {
      room += room_of(row);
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
        if (holders && room - freed <= static_cast<double>(held_bytes)) {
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
  std::shared_ptr<const policy::Pool> pool_;
  std::pair<Counts, Instant> checked_{{}, long_ago};
  std::optional<Counts> observed_;
  std::int64_t last_running_ = 0;
};

}  // namespace

std::shared_ptr<pool::Probe> make_probe(Connection connection, const pool::Context& context,
                                        std::shared_ptr<const policy::Pool> pool) {
  return std::make_shared<DaskProbe>(std::move(connection), context, std::move(pool));
}

}  // namespace ebb::probes::dask
