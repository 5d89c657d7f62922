#pragma once

#include "cleanup.hpp"
#include "energy.hpp"
#include "engine/held_work.hpp"
#include "lease.hpp"
#include "notes.hpp"

namespace ebb::engine {

// One scheduler and the workers that serve it. Events go into its fleet, and advance() then does what is due:
// a pass, a poll, a list.
class Pool {
 public:
  // `entry` is the pool itself, unless that was discovered.
  Pool(Shared& shared, const PoolPolicy& entry, Lease& lease, PoolPolicy policy, const Memory& memory);

  void set_policy(PoolPolicy policy);
  void set_hold(plan::Hold hold);
  // One that has left the policy drains, unless it is paused.
  void set_retiring(bool retiring);
  void plan_now() { plan_at_ = long_ago; }
  // Tells the other pools what this one takes of their common limits.
  void note_share();

  void on(event::Exit& exit);
  void on(event::Dismiss& dismissal);
  void on(event::Retry& retry);
  void on(event::Found& cluster);
  void on(event::Evacuate& evacuation);
  void on(event::Changed& news);
  void on(event::Polled& poll);
  void on(event::Listing& listing);
  void on(event::Turn& turn);
  void on(event::Launched& launch);
  void on(event::Answered& answer);
  // Returns when it is next due.
  Instant advance();

  [[nodiscard]] const Fleet& fleet() const { return fleet_; }
  // Whether it has left the policy, and has no worker and no node that it has closed.
  [[nodiscard]] bool has_retired() const;
  // report.cpp
  [[nodiscard]] Report report(Detail detail, Moment now) const;

 private:
  [[nodiscard]] Conditions conditions(Moment now, bool explains) const;
  [[nodiscard]] std::optional<Countdown> countdown() const;
  [[nodiscard]] bool holds_lease(Instant now) const;
  [[nodiscard]] bool may_act() const;
  [[nodiscard]] bool is_discovered() const { return entry_->name != fleet_.policy->name; }
  void plan_soon();
  void pass();
  void learn_from(Pass& pass);
  void keep_up();
  Instant poll();
  void read();
  void stand_by();

  Fleet fleet_;
  const PoolPolicy& entry_;
  Lease& lease_;
  plan::Hold hold_;
  bool retiring_ = false;
  bool may_start_workers_ = true;  // not if something else scales its cluster
  bool is_watching_ = false;       // from when it first holds the lease until it stands by
  std::size_t kept_workers_ = 0;   // when it last stood by
  std::vector<Notice> cluster_notices_;
  Names to_readmit_;

  Instant plan_at_ = long_ago;
  Instant plan_gap_ends_ = long_ago;
  bool lacks_room_ = false;  // so the end of a worker is worth a plan
  Share share_;
  ReadSchedule reads_;
  Instant answered_at_;
  Fault read_fault_{"probe_failed"};

  Cleanup cleanup_;
  RunLog runs_;
  EnergyMeter energy_;
  ShapeNotes shape_notes_;
  NoticeLog notices_;
  HeldWork held_work_;
  DryRunLog dry_run_;
};

}  // namespace ebb::engine
