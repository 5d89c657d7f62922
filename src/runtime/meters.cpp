#include "ebb/runtime/meters.hpp"

#include <array>

#include "ebb/model/naming.hpp"

namespace ebb::runtime {
namespace {

const prometheus::Histogram::BucketBoundaries boot_buckets{1,  2,   5,   10,  20,  40,  60,
                                                           90, 120, 180, 300, 600, 1200};
const prometheus::Histogram::BucketBoundaries pass_buckets{0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1};
constexpr std::array kinds_of_failure{"stop", "call", "probe", "list"};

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
      passes_(histograms(registry_, "ebb_pass_seconds", "Time to take in an event and make one plan")) {}

void Meters::introduce(const policy::Pool& pool) {
  for (const auto& shape : pool.shapes) {
    const auto labels = labels_for(pool.name, {{"shape", shape.name}});
    for (auto* family : {&starts_, &failed_starts_, &lost_workers_}) family->Add(labels);
    boots_.Add(labels, boot_buckets);
  }
  for (const char* what : kinds_of_failure) failures_.Add(labels_for(pool.name, {{"what", what}}));
}

void Meters::note(std::string_view pool, const engine::effect::Log& log) {
  const LogLine& line = log.line;
  const auto labels = labels_for(pool, {{"shape", line.shape}});
  if (line.event == "start") starts_.Add(labels).Increment(static_cast<double>(line.workers.size()));
  if (line.event == "start_failed") failed_starts_.Add(labels).Increment();
  if (line.event == "lost") lost_workers_.Add(labels).Increment();
  if (line.event == "ready") boots_.Add(labels, boot_buckets).Observe(to_seconds(log.boot));
}

void Meters::note(std::string_view pool, engine::effect::Count what, Duration length) {
  if (what == engine::effect::Count::pass)
    passes_.Add(labels_for(pool), pass_buckets).Observe(to_seconds(length));
  else
    failures_.Add(labels_for(pool, {{"what", kinds_of_failure.at(static_cast<std::size_t>(what))}}))
        .Increment();
}

}  // namespace ebb::runtime
