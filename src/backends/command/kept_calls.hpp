#pragma once

#include <set>

#include "ebb/io/keeper.hpp"
#include "ebb/io/waiting.hpp"
#include "ebb/runtime/context.hpp"

namespace ebb::command {

using io::Task;

// A start or stop that is running, or whose result nobody has taken.
struct KeptCall {
  io::Kept kept;
  bool is_start;
  Names names;  // sorted
  Instant deadline;

  [[nodiscard]] bool concerns(const Names& workers) const;
};

// Those of one pool. Only the ones that earlier daemons have left are looked for among the processes, once.
class KeptCalls {
 public:
  // Scalers that a reload has replaced may still be at work, so all of a pool share one.
  static std::shared_ptr<KeptCalls> of(const runtime::Context& context);
  explicit KeptCalls(io::Environment tags) : tags_(std::move(tags)) {}

  Task<KeptCall> start(io::Command command, bool is_start, Names names, Duration limit);
  // Those about any of the workers, or with none named all.
  Task<std::vector<KeptCall>> find(Names workers);
  // Leaves alone whatever the command has left running.
  void release(const KeptCall& call);
  Task<> end(KeptCall call);

 private:
  Task<> look_once();

  io::Environment tags_;
  bool has_looked_ = false;
  std::map<std::string, KeptCall> calls_;
  std::multiset<std::string> beginning_;  // the workers of calls whose keepers are not up yet
  io::Condition has_begun_;
};

}  // namespace ebb::command
