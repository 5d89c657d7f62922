// What `sacct --json` prints. Each job is dropped once it has been read.
#include <nlohmann/json.hpp>

#include "ebb/model/failure.hpp"
#include "ebb/model/resources.hpp"
#include "sim/format.hpp"

namespace ebb::sim {
namespace {

using Json = nlohmann::json;

// Some releases wrap a number in an object.
double time_of(const Json& job, const char* key) {
  const Json value = job.at("time").value(key, Json(0));
  return value.is_object() ? value.value("number", 0.0) : value.get<double>();
}

void add_json_job(const Json& job, Trace& trace) {
  const double start = time_of(job, "start");
  const std::string state = job.at("state").at("current").dump();
  const bool has_started = start > 0 && !contains(state, "PENDING");
  if (!has_started || time_of(job, "end") <= 0 || contains(state, "RUNNING")) {
    skip(trace, has_started ? "had not ended" : "never started");
    return;
  }
  const double eligible = time_of(job, "eligible");
  Reading reading{eligible > 0 && eligible <= start ? eligible : time_of(job, "submission"),
                  time_of(job, "elapsed"), 0};
  reading.waited = start - reading.submitted;
  std::string gpu_type;
  for (const auto& resource : job.at("tres").at("allocated")) {
    const std::string name =
        resource.contains("name") && resource["name"].is_string() ? resource["name"] : "";
    const double count = resource.at("count");
    if (resource.at("type") == "cpu") reading.processors = count;
    if (resource["type"] == "node") reading.nodes = count;
    if (resource["type"] == "mem") reading.memory = count * mebibyte;
    if (name == "gpu" || name.starts_with("gpu:")) reading.gpus = count;
    if (name.starts_with("gpu:")) gpu_type = name.substr(4);
  }
  reading.gpu_type = gpu_type;
  add_job(reading, trace);
}

}  // namespace

void read_sacct_json(std::string_view text, Trace& trace) try {
  constexpr int deepest = 32;
  bool is_in_jobs = false;
  const Json rest = Json::parse(text, [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > deepest) throw Failure("it nests deeper than {} levels", deepest);
    if (depth == 1 && event == Json::parse_event_t::key) is_in_jobs = value == "jobs";
    if (!is_in_jobs || depth != 2 || event != Json::parse_event_t::object_end) return true;
    add_json_job(value, trace);
    return false;
  });
  if (!rest.contains("jobs")) throw Failure("it is JSON, but not what `sacct --json` prints");
} catch (const Json::exception& error) {
  throw Failure("it cannot be read as what `sacct --json` prints: {}", excerpt(error.what()));
}

}  // namespace ebb::sim
