#include "ebb/pool/meters.hpp"

namespace ebb::pool {
namespace {

const prometheus::Histogram::BucketBoundaries boot_buckets{1,  2,   5,   10,  20,  40,  60,
                                                           90, 120, 180, 300, 600, 1200};
const prometheus::Histogram::BucketBoundaries pass_buckets{0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1};

prometheus::Labels labels_for(std::string_view pool, prometheus::Labels labels = {}) {
  labels["pool"] = entry_of(pool);
  return labels;
}

auto& counters(prometheus::Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

auto& histograms(prometheus::Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

}  // namespace

Meters::Meters()
    : starts_(counters(registry_, "ebb_starts_total", "Workers asked for")),
      failed_starts_(counters(registry_, "ebb_failed_starts_total", "Workers that did not come up")),
      lost_workers_(counters(registry_, "ebb_lost_workers_total", "Workers that went unasked")),
      failures_(counters(registry_, "ebb_failures_total", "Failed calls to a scheduler or a scaler")),
      boots_(histograms(registry_, "ebb_boot_seconds", "Time from a start until the worker is ready")),
      passes_(histograms(registry_, "ebb_pass_seconds", "Time to make one plan and store it")) {}

void Meters::introduce(const policy::Pool& pool) {
  for (const auto& shape : pool.shapes) {
    const auto labels = labels_for(pool.name, {{"shape", shape.name}});
    for (auto* family : {&starts_, &failed_starts_, &lost_workers_}) family->Add(labels);
    boots_.Add(labels, boot_buckets);
  }
  for (const char* what : {"stop", "call", "probe", "list"})
    failures_.Add(labels_for(pool.name, {{"what", what}}));
}

void Meters::note(const plan::Fleet& fleet, const Event& event) {
  const auto labels = labels_for(fleet.policy().name, {{"shape", event.shape}});
  if (event.name == "start_failed") failed_starts_.Add(labels).Increment();
  if (event.name == "lost") lost_workers_.Add(labels).Increment();
  if (const plan::Worker* ready = event.name == "ready" ? fleet.find(event.workers.at(0)) : nullptr)
    boots_.Add(labels, boot_buckets).Observe(to_seconds(fleet.observation().ended - ready->requested_at));
}

void Meters::note_start(std::string_view pool, const Action& start) {
  starts_.Add(labels_for(pool, {{"shape", start.shape}}))
      .Increment(static_cast<double>(start.workers.size()));
}

void Meters::note_pass(std::string_view pool, Duration length) {
  passes_.Add(labels_for(pool), pass_buckets).Observe(to_seconds(length));
}

void Meters::note_failure(std::string_view pool, const std::string& what) {
  failures_.Add(labels_for(pool, {{"what", what}})).Increment();
}

}  // namespace ebb::pool
