#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ebb/model/money.hpp"
#include "ebb/model/text.hpp"

namespace ebb::sim {

inline constexpr std::size_t max_trace_lines = 100'000'000;
inline constexpr std::size_t max_trace_jobs = 20'000'000;
inline constexpr std::size_t max_line_bytes = std::size_t{1} << 20;

struct Job {
  Millis submitted = 0;
  Millis length = 0;
  std::int64_t memory = 0;  // in all, in bytes
  int processors = 1;
  int nodes = 0;  // or 0 if that is not known
  int gpus = 0;
  int gpu_type = -1;  // index into Trace::gpu_types, if it asked for one
  float waited = -1;  // in seconds, where that was recorded
};

// How many rows were left out for each reason, which completes "rows that ...".
using Skipped = std::map<std::string, std::int64_t, std::less<>>;

struct Trace {
  std::vector<Job> jobs;  // in the order of their submits
  Skipped skipped;
  Names gpu_types{};
};

struct TraceOptions {
  std::string columns{};         // of sacct's output, if that has no header
  std::string timezone = "UTC";  // of times that name none
};

// The Standard Workload Format or sacct's output. These throw Failure, as "NAME:LINE: message".
Trace parse_trace(std::string_view text, const std::string& name, const TraceOptions& options);
// The file may be gzipped.
Trace read_trace(const std::filesystem::path& file, const TraceOptions& options);

}  // namespace ebb::sim
