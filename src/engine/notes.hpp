#pragma once

#include <set>

#include "pass.hpp"

// What a pool writes down besides its workers' lives.
namespace ebb::engine {

// The jobs that the scheduler reports, for the ledger, each time that one begins or ends.
class RunLog {
 public:
  RunLog(const Memory& memory, Moment now);
  void update(const Fleet& fleet);

 private:
  std::map<std::tuple<std::string, std::string, Millis>, Run> written_;  // by worker, job and beginning
  Millis updated_at_;
};

// What has been learnt of the shapes: their forecasts, and the size of their nodes.
class ShapeNotes {
 public:
  // Saves now and then.
  void update(const Fleet& fleet);
  void save(const Fleet& fleet);

 private:
  std::map<std::string, Resources> sizes_;
  Instant saved_at_ = long_ago;
};

// Logs each notice when it first appears.
class NoticeLog {
 public:
  void update(const Outbox& out, std::vector<Notice> notices);

 private:
  std::map<std::string, Instant> seen_at_;
};

// Nothing is done in a dry run, so each pass decides the same again. Only what is new is logged.
class DryRunLog {
 public:
  void update(const Fleet& fleet, const Pass& pass);
  void sum_up(const Fleet& fleet);

 private:
  std::set<std::string> lines_;
  std::map<Verb, std::int64_t> peaks_;  // the most workers that one pass had for each
};

std::vector<Notice> notices_of(const Fleet& fleet, const Pass& pass);

}  // namespace ebb::engine
