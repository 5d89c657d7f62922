#pragma once

#include <memory>
#include <set>

#include "ebb/io/journal.hpp"
#include "ebb/pool/accounts.hpp"
#include "ebb/pool/probe.hpp"
#include "ebb/pool/report.hpp"
#include "ebb/pool/run_log.hpp"
#include "ebb/pool/scaler.hpp"
#include "ebb/pool/shape_notes.hpp"
#include "ebb/pool/steward.hpp"
#include "ebb/store/store.hpp"

namespace ebb::pool {

class Meters;

// What all pools of a daemon share.
struct Site {
  std::string owner;
  std::filesystem::path state_dir;
  store::Store* store = nullptr;
  Accounts* accounts = nullptr;
  Meters* meters = nullptr;
  bool dry_run = false;
};

// Drives one pool. Reading the scheduler, listing each scaler, planning and each action are coroutines of
// their own that meet only in the fleet, so that none delays another.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  Pool(Site site, const std::shared_ptr<const policy::Pool>& policy, std::shared_ptr<Steward> steward);

  void open();
  // Calls under way are left to finish.
  void close();
  void set_policy(const std::shared_ptr<const policy::Pool>& policy);
  void set_hold(plan::Hold hold);
  // A pool that has left the policy drains, unless it is paused.
  void set_retiring(bool retiring);
  // So does one whose cluster something else scales, but that is still cleaned up.
  void set_sidelined(bool sidelined);
  void set_notices(std::vector<Notice> notices) { notices_ = std::move(notices); }
  // Moves results off members that are not ours, if they are idle and the scheduler can.
  void evacuate(Names members);
  // What is otherwise saved only now and then.
  void save();
  void dismiss(const std::string& worker, const std::string& reason);
  // Forgets what makes the pool, or one worker, wait before trying again.
  void retry();
  void retry(const std::string& worker);
  // Plans again soon.
  void wake() { plan_signal_.notify(); }

  [[nodiscard]] plan::Hold hold() const { return hold_; }
  [[nodiscard]] const plan::Fleet& fleet() const { return fleet_; }
  [[nodiscard]] bool healthy() const;
  [[nodiscard]] bool has_listed() const;
  // No worker, and no node that it has closed.
  [[nodiscard]] bool holds_nothing() const;
  // What a dry run would have done so far.
  [[nodiscard]] std::string dry_run_summary() const;
  // When the scheduler last answered; until it first does, when the pool was opened.
  [[nodiscard]] Instant answered_at() const { return answered_at_; }
  [[nodiscard]] Report report(bool with_waiting) const;

 private:
  using Self = std::shared_ptr<Pool>;

  struct Supply {
    Supply(const std::string& pool, std::size_t position) : index(position), fault(pool, "list_failed") {}

    std::size_t index;
    std::shared_ptr<Scaler> scaler;
    io::Signal signal;
    io::Fault fault;
    bool changed = true;
    bool retired = false;
  };

  void equip(const std::shared_ptr<const policy::Pool>& policy);
  void open_probe();
  [[nodiscard]] Context context(std::function<void()> changed) const;
  [[nodiscard]] plan::Conditions conditions() const;

  // Each coroutine takes the pool's own pointer, to keep it alive.
  Task<> plan_loop(Self self);
  Instant pass();
  bool publish();
  void log_notices(const plan::Plan& plan, Instant now);
  void log_dry_run(const plan::Plan& plan);

  Task<> read_loop(Self self);
  // Returns whether the fleet has learnt the outcome, which it does not if a reload came in between.
  Task<bool> poll(bool must_read);
  Task<> read(std::shared_ptr<Probe> probe);
  void want_read();
  Task<> list_loop(Self self, std::shared_ptr<Supply> supply);

  [[nodiscard]] std::optional<plan::Countdown> countdown() const;
  void save_timers();
  Task<> consider_cleanup();
  Task<> clean_up(Self self, std::string cause);
  void cleanup_failed(const std::exception& error);

  Task<> move_results(Self self, Names members);
  void carry_out(const Action& action);
  [[nodiscard]] Batch batch_of(const std::string& shape, Names names) const;
  Task<> start(Self self, Action action);
  Task<> launch(Self self, Verb verb, std::shared_ptr<Scaler> scaler, Batch batch);
  Task<> stop(Self self, std::shared_ptr<Scaler> scaler, Batch batch);
  Task<> keep_up(Self self, Action action);
  Task<> tell_probe(Self self, Action action);
  Task<DrainRefusals> call_probe(std::shared_ptr<Probe> probe, Action action);
  void call_scaler(const Action& action);
  void settle(Verb verb, const Names& names, const std::optional<std::string>& problem);

  Site site_;
  std::shared_ptr<const policy::Pool> policy_;
  plan::Fleet fleet_;
  RunLog run_log_;
  ShapeNotes shape_notes_;
  plan::Hold hold_;
  bool retiring_ = false;
  bool sidelined_ = false;
  bool closed_ = false;
  bool evacuating_ = false;
  std::shared_ptr<Probe> probe_;
  std::vector<std::shared_ptr<Supply>> supplies_;

  io::Signal plan_signal_;
  io::Signal read_signal_;
  Instant read_at_ = never;  // the plan needs a read then, whatever the load
  bool stale_ = true;        // a read is due as soon as the load allows
  plan::Backoff read_retry_;
  Instant routine_read_at_ = long_ago;
  Instant answered_at_ = io::now();
  io::Fault probe_fault_;

  std::shared_ptr<Steward> steward_;
  io::Fault cleanup_fault_;
  plan::Backoff cleanup_retry_;
  UsageTimers saved_timers_;
  Instant timers_saved_at_ = long_ago;
  bool warned_ = false;

  std::vector<Notice> notices_;
  std::map<std::string, Instant> noticed_at_;
  std::set<std::string> dry_lines_;
  std::map<Verb, std::size_t> dry_peaks_;  // the most workers that one plan had for each
};

}  // namespace ebb::pool
