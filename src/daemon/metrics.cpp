#include "ebb/daemon/metrics.hpp"

#include <prometheus/text_serializer.h>

#include "ebb/daemon/daemon.hpp"
#include "ebb/pool/meters.hpp"

namespace ebb::daemon {
namespace {

// The daemon's state at one moment.
class Gauges {
 public:
  explicit Gauges(const Daemon& daemon) {
    set("ebb_info", "Always 1", {{"name", daemon.owner()}, {"version", EBB_VERSION}}, 1);
    set("ebb_store_healthy", "Whether the state database can be written", {}, daemon.problems().empty());
    add_budgets("", daemon.accounts().overall_limits());
    for (const auto& [name, entry] : daemon.entries()) {
      add_spending(name, daemon.spending(name));
      add_budgets(name, daemon.accounts().own_limits(entry->policy()));
      if (const auto report = entry->report()) add_health(name, report->healthy);
      for (const auto* pool : entry->pools()) {
        add_pool(*pool);
        add_workers(pool->fleet());
      }
    }
  }

  void append_to(std::vector<prometheus::MetricFamily>& all) {
    for (auto& [name, family] : families_) all.push_back(std::move(family));
  }

 private:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  void set(std::string_view name, std::string_view help, Labels labels, auto value) {
    auto& family = families_[name];
    if (family.name.empty())
      family = {std::string(name), std::string(help), prometheus::MetricType::Gauge, {}};
    auto& metric = family.metric.emplace_back();
    metric.label = std::move(labels);
    metric.gauge.value = static_cast<double>(value);
  }

  void add_health(const std::string& pool, bool healthy) {
    set("ebb_pool_healthy", "Whether the scheduler and the workers can be seen", {{"pool", pool}}, healthy);
  }

  void add_spending(const std::string& pool, const plan::Spending& spent) {
    set("ebb_spend_rate", "What the workers now cost an hour", {{"pool", pool}}, spent.per_hour);
    for (const auto& [period, amount] : {std::pair("day", spent.today), std::pair("month", spent.this_month)})
      set("ebb_spent", "Spent since the period began", {{"pool", pool}, {"period", period}}, amount);
  }

  void add_budgets(const std::string& pool, const std::vector<plan::Cap>& limits) {
    for (const auto& limit : limits) {
      const Labels labels{{"pool", pool}, {"period", std::string(limit.period)}};
      set("ebb_budget", "What may be spent in the period", labels, limit.amount);
      set("ebb_budget_used", "What counts against that budget", labels, limit.used);
    }
  }

  void add_pool(const pool::Pool& pool) {
    const plan::Fleet& fleet = pool.fleet();
    const Labels labels{{"pool", fleet.policy().name}};
    add_health(fleet.policy().name, pool.healthy());
    set("ebb_pool_held", "Whether an admin has paused or drained it", labels,
        pool.hold() != plan::Hold::none);
    set("ebb_probe_age_seconds", "Time since the scheduler last answered", labels,
        to_seconds(io::now() - pool.answered_at()));
    if (fleet.blind()) return;  // unknown is not zero
    std::int64_t waiting = 0;
    for (const auto& demand : fleet.observation().demand) waiting += demand.count;
    set("ebb_demand", "Jobs or tasks that wait for a worker", labels, waiting);
  }

  void add_workers(const plan::Fleet& fleet) {
    const std::string& pool = fleet.policy().name;
    std::map<std::string, std::map<WorkerState, int>> counts;
    for (const auto& shape : fleet.policy().shapes) counts[shape.name];
    int busy = 0;
    int failing = 0;
    for (const auto& [name, worker] : fleet.workers()) {
      if (worker.state == WorkerState::gone) continue;
      ++counts[worker.shape][worker.state];
      busy += worker.busy() ? 1 : 0;
      failing += worker.state == WorkerState::stopping && worker.retry.failures > 0 ? 1 : 0;
    }
    for (auto& [shape, by_state] : counts) {
      using enum WorkerState;
      for (const auto state : {starting, ready, draining, stopping}) {
        set("ebb_workers", "Workers by shape and state",
            {{"pool", pool}, {"shape", shape}, {"state", std::string(name_of(state))}}, by_state[state]);
      }
    }
    set("ebb_busy_workers", "Workers that have work", {{"pool", pool}}, busy);
    set("ebb_unstoppable_workers", "Workers whose latest stop failed", {{"pool", pool}}, failing);
  }

  std::map<std::string_view, prometheus::MetricFamily> families_;
};

std::string render_metrics(const Daemon& daemon) {
  auto families = daemon.meters().collect();
  Gauges(daemon).append_to(families);
  return prometheus::TextSerializer().Serialize(families);
}

// It gives no causes, as anyone may ask.
io::Page health_of_pools(const Daemon& daemon) {
  std::string faults = daemon.problems().empty() ? "" : "the state database is unhealthy\n";
  for (const auto& pool : daemon.unhealthy_pools()) faults += pool + " is unhealthy\n";
  return faults.empty() ? io::Page{200, "ok\n"} : io::Page{503, faults};
}

}  // namespace

void MetricsServer::move_to(const std::optional<policy::Endpoint>& endpoint) {
  if (endpoint == endpoint_) return;
  const auto old = endpoint_;
  try {
    listen(endpoint);
  } catch (const Failure& failure) {
    listen(old);
    throw Failure("metrics: {}", failure.what());
  }
}

void MetricsServer::listen(const std::optional<policy::Endpoint>& endpoint) {
  server_.reset();  // first, as the new address may overlap with it
  endpoint_.reset();
  if (endpoint)
    server_.emplace(endpoint->host, endpoint->port, [this](std::string_view path) { return answer(path); });
  endpoint_ = endpoint;
}

io::Page MetricsServer::answer(std::string_view path) {
  if (path == "/health" || path == "/healthz") return {200, "ok\n"};
  if (path == "/health/pools") return health_of_pools(daemon_);
  if (path != "/metrics") return {404, "ebb serves /metrics, /health and /health/pools\n"};
  if (const Instant began = io::now(); began >= metrics_good_until_) {
    metrics_ = render_metrics(daemon_);
    // However often it is asked for, this takes at most a tenth of the time.
    metrics_good_until_ = began + (io::now() - began) * 10;
  }
  return {200, metrics_, "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace ebb::daemon
