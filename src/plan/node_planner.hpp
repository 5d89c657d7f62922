#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ebb/plan/market.hpp"
#include "start_rate.hpp"

namespace ebb::plan {

// The plan of a pool whose scheduler picks the nodes. It starts those that the scheduler wants, and holds the
// scheduler to the limits by leaving open only as many of the others as there is room for.
class NodePlanner {
 public:
  NodePlanner(Pass& pass, Market market);

  // Starts the wanted nodes, and has idle workers make room for them. Returns the room for a reserve.
  Packing serve_scheduler(std::vector<Seat*> idle);
  // Starts the reserve that has been added to the packing, and settles which nodes are open.
  void finish(const Packing& packing, std::string_view for_reserve);

  [[nodiscard]] const Market& market() const { return market_; }

 private:
  using Nodes = std::vector<const Member*>;

  // What the limits still allow.
  struct Allowance {
    Room room;
    StartRate rate;
  };
  // The nodes of one offer that are off, and fit to start.
  struct Stock {
    Offer* offer;
    Nodes nodes{};
    int busy = 0;  // of the same kind
  };
  // A waiting job that has been given no nodes.
  struct Seeker {
    std::size_t index;
    const NodeRequest* request;
    int count;
    Instant since;
  };

  // node_planner.cpp: starts, and the room for them.
  void take_stock();
  [[nodiscard]] Stock* stock_of(const Member& node) const;
  [[nodiscard]] const Offer& offer_of(const Member& node) const { return *stock_of(node)->offer; }
  Obstacle take(Allowance& allowance, const Nodes& nodes) const;
  void keep_asked_for();
  void serve_wanted();
  Obstacle serve(Nodes nodes, std::string_view reason);
  bool may_try(const Member& node);
  void start(const Member& node, std::string_view reason);
  void serve_reservations();
  void guess_wanted();
  void make_room_for(const Nodes& nodes, const Names& spared);
  void tell_fates();

  // node_opening.cpp: which nodes are open.
  void find_seekers();
  [[nodiscard]] bool may_use(const Seeker& seeker, const Offer& offer) const;
  [[nodiscard]] bool can_have(const Names& names, const Seeker& seeker) const;
  [[nodiscard]] Nodes off_nodes_among(const Names& names) const;
  bool open(const Member& node);
  bool open_what_is_named();
  const Stock* search();
  [[nodiscard]] static std::int64_t nodes_to_fill(const Seeker& seeker, const Stock& stock);
  void open_for_search(const Stock& stock);
  void open_against_preemption();
  void open_by_price(const Stock* searched);
  void time_search(const Stock& stock, bool is_in_place);
  void choose_open_nodes();
  // Returns whether the nodes that must be closed are.
  bool close_the_rest();

  // node_hints.cpp: the nodes that the scheduler says a job needs.
  [[nodiscard]] const Names* hint_for(const Seeker& seeker) const;
  [[nodiscard]] bool is_stuck(const Seeker& seeker) const;
  [[nodiscard]] int widest_seeker() const;
  void update_hints();
  void ask_for_hints();
  [[nodiscard]] Nodes hold_room_for_first_seeker();
  void time_hints(bool is_in_place);

  Pass& pass_;
  Market market_;
  const NodeView& view_;
  Allowance left_;
  Room soon_;  // once the workers that are going have gone
  std::vector<Seat*> idle_;
  Nodes immovable_;                           // workers that never make room
  Instant idle_since_ = never;                // of the worker that has idled longest
  std::unordered_set<std::size_t> followed_;  // the demands whose nodes this plan opens
  std::vector<Stock> stocks_;                 // cheapest first
  std::vector<Stock*> stock_of_kind_;         // null for nodes that are not the pool's
  std::unordered_map<std::string_view, const Member*> without_machine_;
  std::unordered_map<std::string_view, Obstacle> held_;  // wanted, and not started
  std::unordered_set<const Member*> taken_;              // started or opened by this plan
  std::vector<Seeker> seekers_;                          // most urgent first
  std::vector<std::size_t> started_for_work_;            // their offers
  Names to_requeue_;
  Names to_give_up_;
  const Stock* searched_ = nullptr;
  std::int64_t foreign_nodes_ = 0;
};

// Adds the call, unless one is under way, has just failed, or is newer than the observation.
void request_upkeep(Pass& pass, Verb verb, Names nodes = {});
// For a paused pool.
void close_all_nodes(Pass& pass);

}  // namespace ebb::plan
