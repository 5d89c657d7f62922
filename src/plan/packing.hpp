#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ebb/model/demand.hpp"
#include "ebb/plan/quota.hpp"
#include "ebb/plan/reason.hpp"
#include "ebb/policy/policy.hpp"

namespace ebb::plan {

// Room on a worker that exists, or that the packing would start.
struct Bin {
  std::string_view name;
  Resources free;
  bool empty = true;
  bool ready = false;
  bool shared = false;  // busy already, or not ours
  bool used = false;    // by this packing
  std::size_t offer = 0;
  std::size_t gang = 0;         // the last job of several pieces placed here
  Cause purpose = Cause::none;  // of an empty one, unless that is the pool's reserve
  std::string_view expected{};  // the job that it is for
};

// Workers that could be started.
struct Offer {
  std::size_t kind = 0;
  std::size_t shape = 0;  // index into Room::by_shape
  const policy::Shape* rules = nullptr;
  Resources size{};
  double price = 1;  // by which offers are ranked; above zero
  double spend = 0;  // what counts against a budget
  Duration grace = 0s;
  Instant failed_at = long_ago;
  Obstacle closed = Obstacle::none;
};

// How many more workers the limits allow.
struct Room {
  int workers = 0;
  std::vector<int> by_shape{};
  double spend = endless;

  // A negative count gives room back.
  void take(const Offer& offer, int count = 1) {
    workers -= count;
    by_shape[offer.shape] -= count;
    spend -= offer.spend * count;
  }
};

struct Want {
  const Demand* demand = nullptr;
  int count = 0;
  Instant since{};
  bool avoids_shared = false;
};

struct PackingProblem {
  std::span<const Need> needs{};
  std::vector<Want> wants{};  // most urgent first
  std::vector<Bin> bins{};    // in the order in which to fill them
  std::vector<Offer> offers{};
  Room room{};
  int pool_max = unbounded;
  Instant now{};
};

struct Placement {
  int on_ready = 0;
  int on_starting = 0;
  int on_new = 0;
  int unmet = 0;
  Obstacle obstacle = Obstacle::none;
  std::optional<std::size_t> idle_bin{};  // a ready, idle bin of ours among those it got
};

struct Packing {
  std::vector<Bin> bins;              // the problem's, then the new ones
  std::vector<Placement> placements;  // one for each want
  Room room;                          // what is left
  double price = 0;                   // of the new bins
};

// Places the wants on the bins, and opens the cheapest new bins that it can find for the rest.
Packing pack(const PackingProblem& problem);
// What keeps one more worker of the offer from starting.
Obstacle obstacle_to(const Offer& offer, const Room& room);
void open_bin(const PackingProblem& problem, Packing& packing, std::size_t index);
void close_last_bin(const PackingProblem& problem, Packing& packing);
// Of those that the limits allow.
std::optional<std::size_t> cheapest_offer(const PackingProblem& problem, const Packing& packing,
                                          const policy::Shape* only = nullptr);
// Opens one empty bin of the cheapest offer. Returns whether the limits allowed that.
bool open_cheapest(const PackingProblem& problem, Packing& packing, const policy::Shape* only = nullptr);

}  // namespace ebb::plan
