#pragma once

#include <algorithm>

#include "ebb/plan/plan.hpp"
#include "packing.hpp"

// The stages of a plan, in the order in which make_plan() runs them.
namespace ebb::plan {

// A plan, with its demand, capacity and limits as a packing problem.
struct Draft {
  Plan plan;
  PackingProblem problem{};
  std::vector<Verdict*> bin_owners{};  // null for a worker that is not ours
  Packing packing{};
  Reason reserve_reason{};  // of the new bins that neither work nor a forecast asks for

  [[nodiscard]] std::span<const Bin> new_bins() const {
    return std::span(packing.bins).subspan(problem.bins.size());
  }
  [[nodiscard]] Reason reason_for(const Bin& bin) const {
    return bin.purpose != Cause::none ? Reason{.cause = bin.purpose, .detail = std::string(bin.expected)}
                                      : reserve_reason;
  }
};

// Finds the workers that must go, whatever the demand.
Plan retire(const Situation& situation, Plan plan);
// Finds out what could be started, and how much of it.
Draft list_offers(const Situation& situation, Plan plan);
// Packs the demand onto free and booting capacity, and opens the cheapest new workers for the rest.
Draft place_work(const Situation& situation, Draft draft);
// Fits the workers to the graph: no starts for work that is about to end, and enough for what comes next.
Draft follow_graph(const Situation& situation, Draft draft);
// Keeps or adds nodes for the jobs that should be able to begin within a boot.
Draft expect_jobs(const Situation& situation, Draft draft);
// Keeps or adds the workers that `min`, `spare` and the scheduler's floor ask for.
Draft add_reserve(const Situation& situation, Draft draft);
// The same for the shapes with `grace: auto`.
Draft follow_forecasts(const Situation& situation, Draft draft);
// Starts the new workers, as fast as is allowed.
Plan start_new_bins(const Situation& situation, Draft draft);
// Keeps a worker to which the results of those that leave can move.
Plan keep_result_taker(const Situation& situation, Plan plan);

// Where the scheduler picks nodes, this takes the place of place_work() up to start_new_bins().
Plan plan_nodes(const Situation& situation, Draft draft);
// For such a pool while it is paused.
Plan close_all_nodes(const Situation& situation, Plan plan);

// Whether the scheduler will put waiting work on the worker, now or once it is up.
inline bool is_capacity(const Verdict& verdict) {
  const Worker& worker = *verdict.worker;
  if (!worker.in_service() || verdict.absent || worker.gate() == Gate::fenced) return false;
  // A scheduler without gates goes on using a worker for as long as its work keeps it there.
  return !verdict.is_leaving() || (worker.gate() == Gate::none && worker.has_work());
}

inline bool stays(const Verdict& verdict) {
  return is_capacity(verdict) && !verdict.is_leaving() && !verdict.makes_room;
}

// Whether results must move, and no worker stays to take them.
bool results_lack_a_taker(const Situation& situation, const Plan& plan);
// The workers that stay, and that have no work now or in view.
std::vector<Verdict*> unclaimed(Plan& plan);
// Into the order in which idle workers are kept.
void sort_best_first(std::vector<Verdict*>& verdicts);

// Works out each key only once. No two keys may be equal.
template <class Key>
void sort_by(std::vector<Verdict*>& verdicts, const Key& key) {
  std::vector<std::pair<std::invoke_result_t<Key, const Worker&>, Verdict*>> keyed;
  keyed.reserve(verdicts.size());
  for (Verdict* verdict : verdicts) keyed.emplace_back(key(*verdict->worker), verdict);
  const auto by_key = [](const auto& one, const auto& other) { return one.first < other.first; };
  if (std::ranges::is_sorted(keyed, by_key)) return;
  std::ranges::sort(keyed, by_key);
  std::ranges::transform(keyed, verdicts.begin(), [](const auto& entry) { return entry.second; });
}

}  // namespace ebb::plan
