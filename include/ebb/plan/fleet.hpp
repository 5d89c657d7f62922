#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <unordered_map>
#include <utility>

#include "ebb/model/naming.hpp"
#include "ebb/plan/node_health.hpp"
#include "ebb/plan/plan.hpp"
#include "ebb/plan/roster.hpp"
#include "ebb/plan/shape_health.hpp"
#include "ebb/plan/usage_clock.hpp"
#include "ebb/plan/waiting.hpp"

namespace ebb::plan {

// How well one scaler's workers can be seen.
struct Sight {
  bool known = false;  // its latest list succeeded, or it has none
  bool tried = false;
  Instant wanted_at = never;  // a list is needed then, ahead of the regular one
  Names rivals;               // listed workers of a pool like ours under another owner
};

struct StartRecord {
  Instant at;
  std::string shape;
};

// The calls of one verb of upkeep.
struct Upkeep {
  bool calling = false;
  Backoff retry;
  Instant settled_at = long_ago;
};

// The facts about one pool. Reports go in; journal lines and changes to store come out. It does no I/O and
// reads no clock.
class Fleet {
 public:
  using NodeHealths = std::map<std::string, NodeHealth, std::less<>>;
  using Forecasts = std::map<std::string, Forecast, std::less<>>;  // by shape

  Fleet(std::string_view owner, std::shared_ptr<const policy::Pool> policy, std::uint64_t seed);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;

  void set_policy(std::shared_ptr<const policy::Pool> policy);
  void restore(const WorkerRecord& record, Phase phase, Instant last_alive, Instant now);
  void restore(const std::string& shape, Forecast forecast) { forecasts_[shape] = std::move(forecast); }
  // No journal lines or changes are made from now on.
  void mute() { muted_ = true; }
  // Makes a worker go as soon as its work allows.
  void dismiss(std::string_view name, const std::string& reason, Instant now);

  // Forgets all that makes it wait before trying again: of one worker, or else of the whole pool.
  void retry(std::string_view name);
  void retry();

  // What the scheduler and the scalers report.
  void observe(Observation observation);
  void observe_failed(Instant now, bool silent = false);
  // Throws Failure, having changed nothing, if the list cannot be believed.
  void listed(std::size_t scaler, const std::vector<Listed>& listing, Instant began, Instant now);
  void list_failed(std::size_t scaler);

  // Takes on a plan whose actions are about to be carried out, and names the workers that it starts.
  void apply(Plan& plan, Instant now);
  // Takes back a start that was not carried out after all.
  void retract(const std::string& name, Instant now);

  // What became of the actions.
  void launched(const StartResult& result, Instant now);
  void succeeded(Verb verb, const std::string& name, Instant now);
  void failed(Verb verb, const std::string& name, const std::string& problem, Instant now);
  void drain_refused(const DrainRefusal& refusal, Instant now);
  // `kept` are the nodes whose jobs could not be sent back to the queue.
  void upkeep_succeeded(Verb verb, const Names& kept, Instant now);
  void upkeep_failed(Verb verb, const std::string& problem, Instant now);

  std::vector<Event> take_events() { return std::exchange(events_, {}); }
  std::vector<WorkerChange> take_changes() { return std::exchange(changes_, {}); }

  [[nodiscard]] const policy::Pool& policy() const { return *policy_; }
  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] const Roster::Workers& workers() const { return roster_.all(); }
  [[nodiscard]] const Worker* find(std::string_view name) const { return roster_.find(name); }
  // The workers that the scaler has listed before, and that this listing leaves out.
  [[nodiscard]] Names omitted_from(std::size_t scaler, const std::vector<Listed>& listing,
                                   Instant began) const;
  [[nodiscard]] const Forecasts& forecasts() const { return forecasts_; }
  [[nodiscard]] const Forecast& forecast(std::string_view shape) const;
  // The latest that succeeded, which is out of date while blind.
  [[nodiscard]] const Observation& observation() const { return observation_; }
  [[nodiscard]] bool blind() const { return !observed_ || read_failed_; }
  [[nodiscard]] bool has_failed_to_read() const { return read_failed_; }
  [[nodiscard]] const UsageClock& usage() const { return usage_; }
  UsageClock& usage() { return usage_; }
  // The members that are no worker of ours, and that no call of ours has changed since they were read.
  [[nodiscard]] const std::vector<const Member*>& others() const { return others_; }
  // When the newest appeared of those others that have work and could be ours under a wrong name.
  [[nodiscard]] Instant stranger_working_since() const { return stranger_working_since_; }
  [[nodiscard]] const WaitingList& waiting() const { return waiting_; }
  [[nodiscard]] const Sight& sight(std::size_t scaler) const { return sights_[scaler]; }
  [[nodiscard]] const ShapeHealth& health(std::string_view shape) const;
  [[nodiscard]] const std::deque<StartRecord>& recent_starts() const { return recent_starts_; }
  [[nodiscard]] bool picks_nodes() const { return policy_->probe->picks_nodes; }
  [[nodiscard]] const NodeHealths& node_healths() const { return nodes_; }
  [[nodiscard]] const NodeHealth& node_health(std::string_view node) const;
  [[nodiscard]] Remedy remedy_for(std::string_view node, const policy::Shape& shape, Instant now) const;
  [[nodiscard]] const Search& search() const { return search_; }
  [[nodiscard]] Upkeep upkeep(Verb verb) const {
    return upkeep_.contains(verb) ? upkeep_.at(verb) : Upkeep();
  }

 private:
  Worker* edit(std::string_view name) { return roster_.edit(name); }
  Worker& known(std::string_view name);
  Worker& add(WorkerRecord record, Instant now);
  Worker& adopt(WorkerRecord record, Instant now);
  void move(Worker& worker, WorkerState state, Instant now);
  void record(const Worker& worker, Instant at, bool estimated = false);
  void tell(Level level, std::string event, const Worker& worker, std::string_view message);
  void tell_failure(const Worker& worker, std::string event, const std::string& what,
                    std::optional<Duration> pause);
  void fail_start(Worker& worker, const std::string& why, Instant now,
                  StartResult::Outcome outcome = StartResult::Outcome::failed);
  void blame(const Worker& worker, const std::string& what, Instant now, StartResult::Outcome outcome);
  std::optional<Duration> quarantine(const Worker& worker, Instant now);
  void lose(Worker& worker, const std::string& why, bool by_own_fault, Instant now);
  void apply_verdicts(const Plan& plan, Instant now);
  void apply_foresights(Plan& plan);
  void apply_start(const std::string& shape, std::string& name, Instant now);
  void apply_to(Worker& worker, const Action& action, Instant now);

  void sort_members();
  void adopt_member(const Member& member);
  void follow_boot(Worker& worker);
  void follow_work(Worker& worker, Duration blind);
  void follow_gate(Worker& worker);
  void follow_power(Worker& worker);
  void follow_wishes(Duration blind);
  void note_joined(Worker& worker);
  void follow_omissions(Worker& worker);
  void credit_unseen_work();
  [[nodiscard]] bool is_stuck() const;
  [[nodiscard]] const Member* find_member(std::string_view name) const;
  [[nodiscard]] std::string_view fixed_shape_of(const Member* member) const;

  void refuse_if_partial(std::size_t scaler, const std::vector<Listed>& listing, Instant began) const;
  [[nodiscard]] bool tells_of_predecessor(const Worker& worker, const Listed& entry, Instant began) const;
  void end_if_vanished(Worker& worker, Instant now);
  Worker* adopt_listed(std::size_t scaler, const Listed& entry, Instant began, Instant now);
  void note_listed(Worker& worker, const Listed& entry, Instant now);
  void note_omitted(Worker& worker, Instant began, Instant now);
  void want_list(const Worker& worker, Instant at);

  Naming naming_;
  std::shared_ptr<const policy::Pool> policy_;
  std::mt19937_64 random_;
  std::uint64_t serial_ = 0;
  Roster roster_;
  Forecasts forecasts_;
  std::map<std::string, Instant, std::less<>> forgotten_at_;  // of workers that lists may still show
  std::map<std::string, ShapeHealth, std::less<>> health_;
  std::deque<StartRecord> recent_starts_;
  std::vector<Sight> sights_;

  Observation observation_;
  bool observed_ = false;
  bool read_failed_ = false;
  UsageClock usage_;
  std::unordered_map<std::string_view, const Member*> members_;  // those that were no worker of ours
  std::vector<const Member*> others_;
  std::map<std::string, Instant, std::less<>> strangers_;  // and when each was first seen
  Instant stranger_working_since_ = long_ago;
  WaitingList waiting_;

  NodeHealths nodes_;
  Search search_;
  std::map<Verb, Upkeep> upkeep_;

  bool muted_ = false;
  std::vector<Event> events_;
  std::vector<WorkerChange> changes_;
};

}  // namespace ebb::plan
