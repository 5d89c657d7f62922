#pragma once

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "stages.hpp"
#include "start_rate.hpp"

namespace ebb::plan {

// The plan of a pool whose scheduler picks the nodes. It starts those that the scheduler wants, and holds the
// scheduler to the limits by leaving open only as many of the others as there is room for.
class NodePlanner {
 public:
  NodePlanner(const Situation& situation, Draft draft);

  Plan make() &&;

 private:
  using Nodes = std::vector<const Member*>;

  // What the limits still allow.
  struct Allowance {
    Room room;
    StartRate rate;
  };
  // The nodes of one offer that are off, and fit to start.
  struct OffNodes {
    Offer* offer;
    Nodes nodes{};
    int busy = 0;  // of the same kind
  };
  // A waiting job that has been given no nodes.
  struct Job {
    std::size_t index;
    const NodeRequest* request;
    int count;
    Instant since;
  };

  // node_planner.cpp: starts, and the room for them.
  // Starts the wanted nodes, has idle workers make room for them, and leaves the room for a reserve in the
  // draft.
  void serve_scheduler();
  // Starts the reserve that has been added to the draft, and settles which nodes are open.
  void finish();
  void find_off_nodes();
  bool is_reserved_now(const Member& node, const policy::Shape& shape);
  [[nodiscard]] OffNodes* group_of(const Member& node) const;
  [[nodiscard]] const Offer& offer_of(const Member& node) const { return *group_of(node)->offer; }
  Obstacle take(Allowance& allowance, const Nodes& nodes) const;
  void keep_asked_for();
  void serve_wanted();
  Obstacle serve(Nodes nodes, const Reason& reason);
  void withhold(const Nodes& nodes, const std::string& job);
  bool may_try(const Member& node);
  void start(const Member& node, const Reason& reason);
  void serve_reservations();
  void guess_wanted();
  void make_room_for(const Nodes& nodes, const Names& spared);
  void describe_demand();

  // node_opening.cpp: which nodes are open.
  void find_jobs();
  [[nodiscard]] bool may_use(const Job& job, const Offer& offer) const;
  [[nodiscard]] bool can_have(const Names& names, const Job& job) const;
  [[nodiscard]] Nodes off_nodes_among(const Names& names) const;
  bool open(const Member& node);
  bool open_what_is_named();
  const OffNodes* search();
  [[nodiscard]] static std::int64_t nodes_to_fill(const Job& job, const OffNodes& group);
  void open_for_search(const OffNodes& group);
  void open_against_preemption();
  void open_by_price(const OffNodes* searched);
  void time_search(const OffNodes& group, bool is_in_place);
  void choose_open_nodes();
  // Returns whether the nodes that must be closed are.
  bool close_the_rest();

  // node_hints.cpp: the nodes that the scheduler says a job needs.
  [[nodiscard]] const Names* hint_for(const Job& job) const;
  [[nodiscard]] bool is_stuck(const Job& job) const;
  [[nodiscard]] int widest_job() const;
  void update_hints();
  void ask_for_hints();
  [[nodiscard]] Nodes hold_room_for_first_job();
  void time_hints(bool is_in_place);

  const Situation& situation_;
  Draft draft_;
  Plan& plan_ = draft_.plan;
  Timers& timers_ = plan_.timers;
  Search search_ = situation_.experience.search;
  const Health& health_ = situation_.experience.health;
  const Instant now_ = timers_.now;
  const NodeView& view_;
  Allowance left_;
  Room soon_;  // once the workers that are going have gone
  std::vector<Verdict*> idle_;
  Nodes immovable_;                           // workers that never make room
  Instant idle_since_ = never;                // of the worker that has idled longest
  std::unordered_set<std::size_t> followed_;  // the demands whose nodes this plan opens
  std::vector<OffNodes> groups_;              // cheapest first
  std::vector<OffNodes*> group_of_kind_;      // null for nodes that are not the pool's
  std::unordered_map<std::string_view, const Member*> without_machine_;
  std::unordered_map<std::string_view, const Member*> with_machine_;
  std::unordered_map<std::string_view, Obstacle> held_;  // wanted, and not started
  std::unordered_set<const Member*> taken_;              // started or opened by this plan
  std::vector<Job> jobs_;                                // most urgent first
  Names to_requeue_;
  Names to_give_up_;
  const OffNodes* searched_ = nullptr;
  std::int64_t foreign_nodes_ = 0;
};

// Adds the call, unless one is under way, has just failed, or is newer than the observation.
void request_upkeep(const Situation& situation, Plan& plan, Verb verb, Names nodes = {});

}  // namespace ebb::plan
