#include "ebb/sim/trace.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <zlib.h>

#include "ebb/model/failure.hpp"
#include "format.hpp"

namespace ebb::sim {
namespace {

// Lines that are neither comments nor of any format, such as a title, before the file is given up on.
constexpr int longest_preamble = 20;
constexpr std::size_t largest_json = std::size_t{1} << 30;
constexpr double year_2100 = 4'102'444'800;
constexpr double a_year = 366 * 86400;

// Takes a trace in pieces of any length, and tells its format from its first row.
class Reader {
 public:
  Reader(std::string name, TraceOptions options) : name_(std::move(name)), options_(std::move(options)) {}

  void feed(std::string_view bytes) {
    if (bytes.contains('\0'))
      throw Failure("{}: it is not UTF-8 text, nor gzipped text, nor a database of ebb's", name_);
    if (number_ == 0 && line_.empty() && json_.empty() && trim(without_bom(bytes)).starts_with('{'))
      json_ = " ";
    if (!json_.empty()) {
      if (json_.append(bytes).size() > largest_json)
        throw Failure("{}: as JSON it may hold 1GiB; use sacct --parsable2", name_);
      return;
    }
    while (!bytes.empty()) {
      const auto* end =
          std::ranges::find_if(bytes, [](char letter) { return letter == '\n' || letter == '\r'; });
      const bool ends_last_line =
          std::exchange(after_return_, end != bytes.end() && *end == '\r') && bytes[0] == '\n';
      line_.append(bytes.begin(), end);
      if (line_.size() > max_line_bytes)
        throw Failure("{}:{}: the line is longer than 1MiB", name_, number_ + 1);
      if (end == bytes.end()) return;
      bytes = {end + 1, bytes.end()};
      if (!ends_last_line) take_line(true);
    }
  }

  Trace finish() && {
    if (!line_.empty()) take_line(false);
    if (!json_.empty())
      located(1, "", [&] { read_sacct_json(without_bom(trim(json_)), trace_); });
    else if (!format_)
      refuse();
    else
      format_->all_rows_seen();
    for (const auto& [number, line] : postponed_)
      located(number, "", [&, &line = line] { format_->read(line, trace_); });
    std::ranges::stable_sort(trace_.jobs, {}, &Job::submitted);
    return std::move(trace_);
  }

 private:
  template <class Step>
  void located(std::size_t number, std::string_view suspicion, const Step& step) {
    try {
      step();
    } catch (const Failure& failure) {
      throw Failure("{}:{}: {}{}", name_, number, failure.what(), suspicion);
    }
  }

  void take_line(bool has_end) {
    const bool is_suspect = !has_end && format_;
    const std::string_view line = without_bom(line_);
    located(++number_, is_suspect ? "; the file ends within this line, so it seems to be cut short" : "",
            [&] {
              if (number_ > max_trace_lines) throw Failure("there are more than {} lines", max_trace_lines);
              if (line.find_first_not_of(" \t,;|\"") == std::string_view::npos) return;
              if (trim(line).starts_with(';') || trim(line).starts_with('#')) {
                read_comment(trim(line));
              } else if (format_ || begins_rows(line)) {
                if (is_suspect) format_->check_whole(line);
                if (!format_->read(line, trace_)) postponed_.emplace_back(number_, line);
              }
              if (trace_.jobs.size() + postponed_.size() > max_trace_jobs)
                throw Failure("there are more than {} jobs", max_trace_jobs);
            });
    if (!format_ && preamble_ > longest_preamble) refuse();
    line_.clear();
  }

  void read_comment(std::string_view line) {
    has_comments_ = true;
    const auto colon = line.find(':');
    if (colon == std::string_view::npos || lower(trim(line.substr(1, colon - 1))) != "unixstarttime") return;
    epoch_ =
        std::clamp<Millis>(to_integer(trim(line.substr(colon + 1))).value_or(0), 0, std::llround(year_2100)) *
        1000;
  }

  // Looks for the format. Returns whether this line is the first row of data.
  bool begins_rows(std::string_view line) {
    format_ = sacct_from(line, options_.timezone);
    if (!format_ && line.starts_with("---"))
      format_ = sacct_table_from(line_before_, line, options_.timezone);
    if (format_) return false;
    line_before_ = line;
    format_ = options_.columns.empty() ? swf_from(line, epoch_) : sacct_from(line, options_);
    if (format_) return true;
    if (preamble_++ == 0) first_words_ = excerpt(line, 40);
    has_bars_ = has_bars_ || std::ranges::count(line, '|') >= 2;
    return false;
  }

  [[noreturn]] void refuse() const {
    if (preamble_ == 0)
      throw Failure("{}: {}", name_, has_comments_ ? "it holds only comments, and no job" : "it is empty");
    if (!options_.columns.empty()) throw Failure("{}: no row has the cells that --columns names", name_);
    if (has_bars_) {
      throw Failure(
          "{}: it looks like sacct's output without a header; name its columns, as in --columns "
          "JobID,Submit,Start,End,NCPUS",
          name_);
    }
    throw Failure("{}: it is neither the Standard Workload Format nor sacct's output; it begins '{}'", name_,
                  first_words_);
  }

  std::string name_;
  TraceOptions options_;
  std::unique_ptr<Format> format_;
  Trace trace_;
  std::vector<std::pair<std::size_t, std::string>> postponed_;
  std::string line_;
  std::size_t number_ = 0;
  bool after_return_ = false;

  Millis epoch_ = 0;
  int preamble_ = 0;
  std::string first_words_;
  std::string line_before_;
  std::string json_;  // all of it, if it is that
  bool has_comments_ = false;
  bool has_bars_ = false;
};

int index_of_type(std::string_view gpu_type, Trace& trace) {
  constexpr std::ptrdiff_t most_types = 256;
  const auto known = std::ranges::find(trace.gpu_types, gpu_type) - trace.gpu_types.begin();
  if (gpu_type.empty() || known == most_types) return -1;
  if (known == std::ssize(trace.gpu_types)) trace.gpu_types.emplace_back(gpu_type);
  return static_cast<int>(known);
}

}  // namespace

void skip(Trace& trace, std::string_view reason) {
  const auto found = trace.skipped.find(reason);
  ++(found != trace.skipped.end() ? found->second : trace.skipped[std::string(reason)]);
}

void add_job(const Reading& job, Trace& trace) {
  const auto is_within = [](double number, double most) { return number >= 0 && number <= most; };
  if (job.length < 0.001) {
    skip(trace, "ran for no time");
  } else if (!is_within(job.submitted, year_2100) || job.length > a_year) {
    skip(trace, "have impossible times");
  } else if (job.processors < 1 || job.processors > 1e8 || !is_within(job.memory, 1e18) ||
             !is_within(job.nodes, job.processors) || !is_within(job.gpus, 1e8)) {
    skip(trace, "have an impossible size");
  } else {
    trace.jobs.push_back(
        {std::llround(job.submitted * 1000), std::llround(job.length * 1000), std::llround(job.memory),
         static_cast<int>(std::ceil(job.processors)), static_cast<int>(job.nodes), static_cast<int>(job.gpus),
         index_of_type(job.gpu_type, trace), static_cast<float>(std::clamp(job.waited, -1.0, a_year))});
  }
}

Trace parse_trace(std::string_view text, const std::string& name, const TraceOptions& options) {
  Reader reader(name, options);
  reader.feed(text);
  return std::move(reader).finish();
}

Trace read_trace(const std::filesystem::path& file, const TraceOptions& options) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> input(gzopen(file.c_str(), "rbe"), gzclose);
  if (!input) throw Failure("cannot read {}: {}", file.string(), std::strerror(errno));
  Reader reader(file.string(), options);
  std::vector<char> buffer(std::size_t{1} << 16);
  for (int length = 0;
       (length = gzread(input.get(), buffer.data(), static_cast<unsigned>(buffer.size()))) > 0;)
    reader.feed({buffer.data(), static_cast<std::size_t>(length)});
  int error = Z_OK;
  const char* problem = gzerror(input.get(), &error);  // begins with the file's name
  if (error != Z_OK) throw Failure("{}{}", problem, error == Z_BUF_ERROR ? "; it seems to be cut short" : "");
  return std::move(reader).finish();
}

}  // namespace ebb::sim
