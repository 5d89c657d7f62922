#include "metrics.hpp"

#include <prometheus/text_serializer.h>

#include "daemon.hpp"
#include "ebb/explain/explain.hpp"

namespace ebb::daemon {
namespace {

// The daemon's state at one moment.
class Gauges {
 public:
  explicit Gauges(const Daemon& daemon) {
    set("ebb_info", "Always 1", {{"name", daemon.runtime().owner()}, {"version", EBB_VERSION}}, 1);
    set("ebb_store_healthy", "Whether the state database can be written", {}, daemon.problems().empty());
    const Moment now = io::moment();
    add_budgets("", daemon.engine().budgets("", now));
    for (const auto& name : daemon.engine().entries()) {
      add_spending(name, daemon.engine().spending(name, now.instant));
      add_budgets(name, daemon.engine().budgets(name, now));
    }
    for (const auto& report : daemon.reports(engine::Detail::totals)) {
      set("ebb_pool_healthy", "Whether the scheduler and the workers can be seen", {{"pool", report.name}},
          report.healthy);
      if (report.clusters) continue;
      add_pool(report);
      add_workers(report);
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
    if (name.ends_with("_total")) family.type = prometheus::MetricType::Counter;
    auto& metric = family.metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  void add_spending(const std::string& pool, const engine::Spending& spent) {
    set("ebb_spend_rate", "What the workers now cost an hour", {{"pool", pool}}, spent.per_hour);
    for (const auto& [period, amount] : {std::pair("day", spent.today), std::pair("month", spent.this_month)})
      set("ebb_spent", "Spent since the period began", {{"pool", pool}, {"period", period}}, amount);
  }

  void add_budgets(const std::string& pool, const plan::Quotas& limits) {
    for (const auto& limit : limits) {
      const Labels labels{{"pool", pool}, {"period", std::string(explain::period_of(limit))}};
      set("ebb_budget", "What may be spent in the period", labels, limit.amount);
      set("ebb_budget_used", "What counts against that budget", labels, limit.used);
    }
  }

  void add_pool(const engine::Report& pool) {
    const Labels labels{{"pool", pool.name}};
    set("ebb_pool_held", "Whether an admin has paused or drained it", labels, pool.hold != plan::Hold::none);
    set("ebb_pool_standby", "Whether another daemon holds it", labels, !pool.held_by.empty());
    if (!pool.held_by.empty()) return;
    if (pool.energy) {
      set("ebb_power_saved_watts", "What the machines that are off would draw", labels, pool.energy->watts);
      set("ebb_energy_saved_joules_total", "The same over time, since ebb started", labels,
          pool.energy->kilowatt_hours * 3.6e6);
    }
    set("ebb_probe_age_seconds", "Time since the scheduler last answered", labels,
        to_seconds(io::now() - pool.answered_at));
    set("ebb_starved_seconds", "How long work has waited with no end in sight", labels,
        to_seconds(pool.starved_for));
    if (!pool.blind)
      set("ebb_demand", "Jobs or tasks that wait for a worker", labels, pool.pending);  // unknown is not zero
  }

  void add_workers(const engine::Report& pool) {
    for (const auto& [shape, by_state] : pool.counts) {
      for (std::size_t state = 0; state < by_state.size(); ++state) {
        set("ebb_workers", "Workers by shape and state",
            {{"pool", pool.name},
             {"shape", shape},
             {"state", std::string(name_of(static_cast<WorkerState>(state)))}},
            by_state.at(state));
      }
    }
    set("ebb_busy_workers", "Workers that have work", {{"pool", pool.name}}, pool.busy);
    set("ebb_unstoppable_workers", "Workers whose latest stop failed", {{"pool", pool.name}},
        pool.unstoppable);
  }

  std::map<std::string_view, prometheus::MetricFamily> families_;
};

std::string render_metrics(const Daemon& daemon) {
  auto families = daemon.runtime().meters().collect();
  Gauges(daemon).append_to(families);
  return prometheus::TextSerializer().Serialize(families);
}

// It gives no causes, as anyone may ask.
io::Page health_of_pools(const Daemon& daemon) {
  std::string faults = daemon.problems().empty() ? "" : "the state database is unhealthy\n";
  for (const auto& pool : daemon.reports(engine::Detail::totals)) {
    if (!pool.healthy) faults += pool.name + " is unhealthy\n";
  }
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
