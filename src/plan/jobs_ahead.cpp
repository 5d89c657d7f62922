// Look-ahead on jobs that wait for a time, or for other jobs. A node is only made ready: it is the one that
// the scheduler would have woken, and the scheduler still places the job.
#include <algorithm>
#include <unordered_set>

#include "plan/stages.hpp"

namespace ebb::plan {
namespace {

constexpr Duration shortest_boot_for_jobs = 5s;

// Room that an expected job could find.
struct Place {
  std::string_view name;  // empty for a node that is yet to be started
  std::size_t kind;
  Resources free;
  Verdict* idle;  // null if it has work
};

class JobPlanner {
 public:
  JobPlanner(const Situation& situation, Draft& draft) : situation_(situation), draft_(draft) {
    for (auto& verdict : draft.plan.verdicts) {
      const Member* node = verdict.worker->member;
      if (!stays(verdict) || node == nullptr || !node->kind) continue;
      places_.push_back({node->name, *node->kind, node->busy ? node->free : kinds_[*node->kind].size,
                         node->busy ? nullptr : &verdict});
    }
    for (const Member* node : situation.others) {
      if (node->joined && node->kind && node->gate <= Gate::open)
        places_.push_back({node->name, *node->kind, node->free, nullptr});
    }
    std::ranges::stable_partition(places_, [](const Place& place) { return place.idle == nullptr; });
  }

  void expect(const JobAhead& job) {
    const auto boot = boot_for(job);
    if (!boot || !is_due(job, *boot) || situation_.spent_budget(job.submitter) != nullptr) return;
    int lacking = job.nodes;
    for (auto& place : places_) {
      if (contains(job.freed, place.name) && freed_.insert(place.name).second)
        place.free = kinds_[place.kind].size;
      if (lacking == 0 || !job.kinds[place.kind] || !has_room(place, job) ||
          (!job.named.empty() && !contains(job.named, place.name)))
        continue;
      --lacking;
      take_room(place, job);
      if (place.idle == nullptr || place.idle->kept != Cause::none) continue;
      place.idle->kept = Cause::kept_for_job_ahead;
      place.idle->kept_for = job.id;
    }
    // Some of its nodes would be of no use without the rest.
    if (job.named.empty() && lacking <= draft_.packing.room.workers) start_for(job, lacking);
  }

 private:
  [[nodiscard]] bool has_room(const Place& place, const JobAhead& job) const {
    return place.free.holds(job.on_a_node.per_piece) &&
           (!job.on_a_node.exclusive || place.free.millicores == kinds_[place.kind].size.millicores);
  }

  static void take_room(Place& place, const JobAhead& job) {
    place.free.add(job.on_a_node.per_piece, -1);
    if (job.on_a_node.exclusive) place.free.millicores = 0;
  }

  // One that has not been seen is taken to boot like another of the pool.
  [[nodiscard]] std::optional<Duration> boot_for(const JobAhead& job) const {
    const auto offer = offer_for(job);
    std::optional<Duration> boot =
        offer ? situation_.shapes[draft_.problem.offers[*offer].shape].boot : std::nullopt;
    if (!boot) boot = std::ranges::max(situation_.shapes, {}, &ShapeStatus::boot).boot;
    return boot >= shortest_boot_for_jobs ? boot : std::nullopt;
  }

  bool is_due(const JobAhead& job, Duration boot) {
    Timers& timers = draft_.plan.timers;
    const Instant at = job.at + job.boots_first * boot;
    return timers.await(at - boot - boot / 20) &&
           !timers.await(at + std::max(boot, job.doubt) + situation_.observation.nodes.planning_time);
  }

  [[nodiscard]] std::optional<std::size_t> offer_for(const JobAhead& job) const {
    const auto& offers = draft_.problem.offers;
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < offers.size(); ++i) {
      if (job.kinds[offers[i].kind] && offers[i].size.holds(job.on_a_node.per_piece) &&
          offers[i].grace == 0s && obstacle_to(offers[i], draft_.packing.room) == Obstacle::none &&
          (!best || offers[i].price < offers[*best].price))
        best = i;
    }
    return best;
  }

  void start_for(const JobAhead& job, int nodes) {
    for (; nodes > 0; --nodes) {
      const auto offer = offer_for(job);
      if (!offer) return;
      open_bin(draft_.problem, draft_.packing, *offer);
      Bin& bin = draft_.packing.bins.back();
      bin.purpose = Cause::for_job_ahead;
      bin.expected = job.id;
      places_.push_back({{}, draft_.problem.offers[*offer].kind, bin.free, nullptr});
      take_room(places_.back(), job);
    }
  }

  const Situation& situation_;
  Draft& draft_;
  const std::vector<Kind>& kinds_ = situation_.observation.kinds;
  std::vector<Place> places_;
  std::unordered_set<std::string_view> freed_;
};

}  // namespace

Draft expect_jobs(const Situation& situation, Draft draft) {
  const auto& jobs = situation.observation.nodes.ahead;
  if (jobs.empty() || !situation.policy.looks_ahead || situation.shapes.empty()) return draft;
  JobPlanner planner(situation, draft);
  for (const auto& job : jobs) planner.expect(job);
  return draft;
}

}  // namespace ebb::plan
