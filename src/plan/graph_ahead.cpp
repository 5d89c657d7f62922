// Look-ahead on a task graph. docs/tuning.md has the method.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "plan/stages.hpp"

namespace ebb::plan {
namespace {

// With a quicker boot, to react is as good.
constexpr Duration shortest_boot = 10s;
// To stop a worker and have another ready costs a boot, so it is kept through a pause of a little more.
constexpr double boots_worth_a_pause = 1.5;
constexpr double boots_between_graphs = 3;
// A loop submits its next graph at once.
constexpr Duration shortest_stay = 2s;
constexpr double usual_wait_weight = 20;

// When threads are there to be used, in seconds from now.
using Supply = std::vector<std::pair<double, double>>;

struct Span {
  double from;
  double to;
  double width;
};

// Each stage begins as the one before it ends, and takes all the threads that it can use.
std::vector<Span> spans_of(const std::vector<Stage>& stages, const Supply& supply) {
  std::vector<Span> spans;
  double time = 0;
  for (const auto& stage : stages) {
    const double from = time;
    const auto width = static_cast<double>(stage.tasks);
    double left = stage.seconds;
    double threads = 0;
    for (const auto& [at, more] : supply) {
      const double rate = std::min(threads, width);
      if (at > time && rate * (at - time) >= left && rate > 0) break;
      left -= rate * std::max(0.0, at - time);
      time = std::max(time, at);
      threads += more;
    }
    time = threads > 0 ? std::max(time + left / std::min(threads, width), from + stage.longest) : endless;
    spans.push_back({from, time, width});
    if (time == endless) break;
  }
  return spans;
}

double widest(const std::vector<Span>& spans, double from, double to) {
  double width = 0;
  for (const auto& span : spans) {
    if (span.from <= to && span.to >= from) width = std::max(width, span.width);
  }
  return width;
}

class GraphPlanner {
 public:
  GraphPlanner(const Situation& situation, Draft& draft, const Offer& offer, Duration boot)
      : situation_(situation),
        draft_(draft),
        graph_(situation.observation.graph.value()),
        offer_(offer),
        boot_(to_seconds(boot)) {
    for (const Member* member : situation.others)
      supply_.front().second += threads_in(member->free) + (member->busy ? 1 : 0);
    for (std::size_t i = 0; i < situation.shapes.size(); ++i)
      supply_.front().second += situation.shapes[i].resting * threads_of(situation.policy.shapes[i]);
    for (const auto& verdict : draft.plan.verdicts) {
      const Worker& worker = *verdict.worker;
      const double wait = worker.is_starting()
                              ? std::max(0.0, boot_ - to_seconds(situation.now.instant - worker.requested_at))
                              : 0;
      if (stays(verdict)) supply_.emplace_back(wait, threads_of(*worker.shape));
    }
    std::ranges::sort(supply_);
    // One entry for each moment.
    for (std::size_t i = supply_.size() - 1; i > 0; --i) {
      if (supply_[i].first == supply_[i - 1].first)
        supply_[i - 1].second += std::exchange(supply_[i].second, 0);
    }
    for (const auto& [at, threads] : supply_) threads_ += threads;
    std::erase_if(supply_, [](const auto& entry) { return entry.second == 0; });
  }

  void plan() {
    keep_and_release();
    if (graph_.stages.empty()) return;
    // A stage comes nearer although nothing happens.
    draft_.plan.timers.await_read(situation_.observation.began + from_seconds(boot_ / 20));
    const auto reactive = std::ssize(draft_.new_bins());
    const int worthwhile = worthwhile_starts(
        reactive + std::min(draft_.packing.room.workers, draft_.packing.room.by_shape[offer_.shape]));
    if (is_all_in_view()) drop_starts(reactive - std::max(worthwhile, threads_ > 0 ? 0 : 1));
    // Until one of the present tasks has ended, there is no telling when the next will come.
    if (!graph_.stages.front().is_known) return;
    for (auto started = reactive;
         started < worthwhile && open_cheapest(draft_.problem, draft_.packing, offer_.rules); ++started)
      draft_.packing.bins.back().purpose = Cause::for_tasks_ahead;
  }

 private:
  static double threads_in(const Resources& size) { return static_cast<double>(size.millicores) / one_core; }
  static double threads_of(const policy::Shape& shape) {
    return std::max(1.0, std::floor(threads_in(shape.size)));
  }

  [[nodiscard]] bool has_more_graphs() const {
    return graph_.period && to_seconds(*graph_.period) <= boots_between_graphs * boot_;
  }

  // Whether the end of the work can be told.
  [[nodiscard]] bool is_all_in_view() const {
    return graph_.is_whole && !has_more_graphs() && std::ranges::all_of(graph_.stages, &Stage::is_known);
  }

  [[nodiscard]] std::vector<Span> spans_with(std::int64_t starts) const {
    Supply supply = supply_;
    supply.emplace_back(boot_, static_cast<double>(starts) * threads_of(*offer_.rules));
    return spans_of(graph_.stages, supply);
  }

  // Each must find work as it joins, and save enough waiting to be worth its boot.
  [[nodiscard]] int worthwhile_starts(std::int64_t room) const {
    const double lacking = widest(spans_with(room), boot_, 1.1 * boot_ + 1) - threads_;
    const auto most =
        static_cast<int>(std::clamp<double>(std::ceil(lacking / threads_of(*offer_.rules)), 0,
                                            static_cast<double>(std::max<std::int64_t>(0, room))));
    const double least_saving = boot_ / offer_.rules->scale_down.wait_weight.value_or(usual_wait_weight);
    const auto cost = [&](int starts) { return spans_with(starts).back().to + least_saving * starts; };
    const auto counts = std::views::iota(0, most);
    const auto best =
        std::ranges::partition_point(counts, [&](int starts) { return cost(starts + 1) <= cost(starts); });
    return best == counts.end() ? most : *best;
  }

  void drop_starts(std::int64_t count) {
    for (; count > 0; --count) {
      const Bin& bin = draft_.packing.bins.back();
      const auto pieces = static_cast<int>(
          (draft_.problem.offers[bin.offer].size.millicores - bin.free.millicores) / one_core);
      draft_.packing.placements.front().on_new -= pieces;
      DemandStatus& status = draft_.plan.demand.front();
      status.on_starting -= pieces;
      status.unmet += pieces;
      status.obstacle = Obstacle::too_brief;
      close_last_bin(draft_.problem, draft_.packing);
    }
  }

  void keep_and_release() {
    std::vector<Verdict*> idle = unclaimed(draft_.plan);
    sort_best_first(idle);
    const std::vector<Span> spans = spans_with(0);
    const double pause = boots_worth_a_pause * boot_;
    // Until the graph ends, or new workers could be had in time.
    const bool is_long = !spans.empty() && spans.back().to > pause && is_all_in_view();
    const Duration stay = std::clamp(has_more_graphs() ? graph_.period.value_or(0s) * 3 / 2 : 0s,
                                     shortest_stay, from_seconds(boot_));
    double lacking = widest(spans, 0, pause) - threads_;
    for (const Verdict* verdict : idle) lacking += threads_of(*verdict->worker->shape);
    for (Verdict* verdict : idle) {
      const Worker& worker = *verdict->worker;
      if (lacking > 0)
        verdict->kept = Cause::kept_for_tasks_ahead;
      else if (is_long)
        verdict->has_no_use = true;
      else if (!draft_.plan.timers.await(situation_.idle_since(worker) + stay))
        verdict->kept = Cause::kept_for_next_graph;
      lacking -= threads_of(*worker.shape);
    }
  }

  const Situation& situation_;
  Draft& draft_;
  const GraphAhead& graph_;
  const Offer& offer_;
  double boot_;
  Supply supply_{{0, 0}};
  double threads_ = 0;  // that are up or booting
};

}  // namespace

Draft follow_graph(const Situation& situation, Draft draft) {
  if (!situation.observation.graph || !situation.policy.looks_ahead || draft.problem.offers.empty() ||
      situation.hold != Hold::none)
    return draft;
  const auto cheapest = cheapest_offer(draft.problem, draft.packing);
  const Offer& offer =
      draft.problem.offers[draft.new_bins().empty() ? cheapest.value_or(0) : draft.new_bins().front().offer];
  const auto boot = situation.shapes[offer.shape].boot;
  if (boot >= shortest_boot && offer.grace == 0s) GraphPlanner(situation, draft, offer, *boot).plan();
  return draft;
}

}  // namespace ebb::plan
