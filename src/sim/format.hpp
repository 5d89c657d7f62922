#pragma once

#include <memory>

#include "ebb/sim/trace.hpp"

namespace ebb::sim {

// Reads the rows of one kind of trace. It throws Failure for one that it cannot make sense of.
class Format {
 public:
  virtual ~Format() = default;
  // Returns false if the row can only be read once all the others have been.
  virtual bool read(std::string_view line, Trace& trace) = 0;
  // Throws if a last line without its end has less than the rows before it.
  virtual void check_whole(std::string_view /*line*/) {}
  virtual void all_rows_seen() {}
};

// Each gives nothing unless such a trace begins with this line.
std::unique_ptr<Format> swf_from(std::string_view first_row, Millis epoch);
std::unique_ptr<Format> sacct_from(std::string_view header, const std::string& timezone);
// For sacct's table, whose columns are as wide as the dashes below their names.
std::unique_ptr<Format> sacct_table_from(std::string_view header, std::string_view dashes,
                                         const std::string& timezone);
// For a first row, where the header is missing.
std::unique_ptr<Format> sacct_from(std::string_view first_row, const TraceOptions& options);

// All that `sacct --json` has printed.
void read_sacct_json(std::string_view text, Trace& trace);

void skip(Trace& trace, std::string_view reason);
// Adds the job, unless its numbers are beyond all belief. Times are in seconds.
struct Reading {
  double submitted;
  double length;
  double processors;
  double memory = 0;
  double nodes = 0;
  double gpus = 0;
  std::string_view gpu_type{};
  double waited = -1;
};
void add_job(const Reading& job, Trace& trace);

}  // namespace ebb::sim
