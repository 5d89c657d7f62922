#include "ebb/plan/packing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ebb::plan {
namespace {

// How many kinds of waiting work are weighed when a new bin's shape is chosen.
constexpr std::ptrdiff_t lookahead = 64;
// Queues up to this long are also packed largest first, which often fits them tighter.
constexpr std::size_t longest_reordered = 2000;

bool allows_kind(const Need& need, std::optional<std::size_t> kind) {
  return need.kinds.empty() || !kind || (*kind < need.kinds.size() && need.kinds[*kind]);
}

bool allows_name(const Need& need, std::string_view name) {
  return (need.only.empty() || contains(need.only, name)) && !contains(need.except, name);
}

bool suits(const Bin& bin, const Need& need, const Want& want) {
  return (bin.empty || !need.exclusive) && (!bin.shared || !want.avoids_shared) &&
         allows_kind(need, bin.kind) && allows_name(need, bin.name);
}

void consume(Resources& free, const Need& need, int pieces) {
  free.add(need.per_worker, -1);
  free.add(need.per_piece, -pieces);
  if (need.exclusive) free.millicores = 0;
}

std::optional<std::size_t> free_name(const Offer& offer, std::size_t index, const Packing& packing,
                                     const Need& need) {
  for (auto i = packing.first_free_name[index]; i < offer.names.size(); ++i) {
    if (!packing.taken_names[index][i] && allows_name(need, offer.names[i])) return i;
  }
  return std::nullopt;
}

Obstacle obstacle_to(const PackingProblem& problem, const Packing& packing, std::size_t index,
                     const Need& need) {
  const Offer& offer = problem.offers[index];
  if (offer.closed == Obstacle::unready) return offer.closed;
  if (!offer.fixed_names && !need.only.empty()) return Obstacle::no_shape;
  if (offer.fixed_names && !free_name(offer, index, packing, need)) return Obstacle::no_node;
  if (packing.room.by_shape[offer.shape] <= 0) return Obstacle::shape_max;
  if (offer.closed != Obstacle::none) return offer.closed;
  if (offer.spend > 0 && offer.spend > packing.room.spend + 1e-9) return Obstacle::budget;
  return packing.room.workers > 0 ? Obstacle::none : Obstacle::pool_max;
}

void open_bin(const PackingProblem& problem, Packing& packing, std::size_t index, const Need& need) {
  const Offer& offer = problem.offers[index];
  Bin bin{.name = {}, .kind = offer.kind, .free = offer.size, .offer = index};
  if (const auto name = free_name(offer, index, packing, need)) {
    bin.name = offer.names[*name];
    auto& taken = packing.taken_names[index];
    taken[*name] = true;
    auto& first = packing.first_free_name[index];
    while (first < taken.size() && taken[first]) ++first;
  }
  packing.bins.push_back(std::move(bin));
  --packing.room.workers;
  --packing.room.by_shape[offer.shape];
  packing.price += offer.price;
  packing.room.spend -= offer.spend;
}

void close_last_bin(const PackingProblem& problem, Packing& packing) {
  const Bin& bin = packing.bins.back();
  const Offer& offer = problem.offers[bin.offer];
  if (offer.fixed_names) {
    auto& first = packing.first_free_name[bin.offer];
    const auto name =
        static_cast<std::size_t>(std::ranges::find(offer.names, bin.name) - offer.names.begin());
    packing.taken_names[bin.offer][name] = false;
    first = std::min(first, name);
  }
  ++packing.room.workers;
  ++packing.room.by_shape[offer.shape];
  packing.price -= offer.price;
  packing.room.spend += offer.spend;
  packing.bins.pop_back();
}

// The pieces of one part that are still to be placed.
struct Load {
  const Want* want;
  std::size_t need;
  int pieces;
  int min_workers = 0;
  int max_workers = unbounded;
  int most_per_bin = unbounded;

  // Taking fewer would leave too many for the workers that remain.
  [[nodiscard]] int least_per_bin() const { return ((pieces - 1) / max_workers) + 1; }
  [[nodiscard]] int share(int fitting) const {
    const int share = std::min({fitting, most_per_bin, pieces - std::max(0, min_workers - 1)});
    return share >= least_per_bin() ? share : 0;
  }
};

enum class Opening : std::uint8_t { none, cheapest, largest };

// First fit, in a given order of wants: once over the bins that exist, then again with new ones.
class Packer {
 public:
  explicit Packer(const PackingProblem& problem)
      : problem_(problem),
        cursors_(2 * problem.needs.size()),
        backlog_(problem.needs.size()),
        worth_(problem.needs.size()) {
    packing_.bins = problem.bins;
    packing_.room = problem.room;
    packing_.placements.resize(problem.wants.size());
    for (const auto& offer : problem.offers) packing_.taken_names.emplace_back(offer.names.size());
    packing_.first_free_name.resize(problem.offers.size());
    for (std::size_t i = 0; i < problem.wants.size(); ++i)
      packing_.placements[i].unmet = problem.wants[i].count;
    for (std::size_t i = 0; i < worth_.size(); ++i) worth_[i] = lowest_price_per_piece(problem.needs[i]);
  }

  Packing run(const std::vector<std::size_t>& order) && {
    for (const auto index : order) place(index, Opening::none);
    for (const auto index : order) add_backlog(index, 1);
    for (std::size_t i = 0; i < backlog_.size(); ++i) {
      if (backlog_[i] > 0 && !problem_.needs[i].exclusive) fillers_.push_back(i);
    }
    std::ranges::stable_sort(fillers_, {}, [&](std::size_t need) { return worth_[need]; });
    for (const auto index : order) {
      add_backlog(index, -1);
      place(index, Opening::cheapest);
    }
    return std::move(packing_);
  }

  [[nodiscard]] double worth_of(const Want& want) const {
    double worth = 0;
    for (const auto& part : want.demand->parts) worth += worth_[part.need] * part.pieces;
    return worth;
  }

 private:
  [[nodiscard]] double lowest_price_per_piece(const Need& need) const {
    double lowest = 0;
    for (const auto& offer : problem_.offers) {
      if (!allows_kind(need, offer.kind) || need.pieces_in(offer.size) == 0) continue;
      const double price =
          offer.price * (need.exclusive ? 1 : std::max(1e-6, need.per_piece.share_of(offer.size)));
      if (lowest == 0 || price < lowest) lowest = price;
    }
    return lowest;
  }

  void add_backlog(std::size_t index, std::int64_t sign) {
    for (const auto& part : problem_.wants[index].demand->parts) {
      backlog_[part.need] += sign * packing_.placements[index].unmet * part.pieces;
    }
  }

  void place(std::size_t index, Opening opening) {
    const Want& want = problem_.wants[index];
    Placement& placement = packing_.placements[index];
    if (placement.unmet == 0) return;
    const auto& parts = want.demand->parts;
    const Need& need = problem_.needs[parts.front().need];
    obstacle_ = Obstacle::no_shape;
    if (parts.size() == 1 && parts.front().pieces == 1 && need.per_worker == Resources{}) {
      Load load{&want, parts.front().need, placement.unmet, 0, unbounded, need.exclusive ? 1 : unbounded};
      fill(load, opening, placement);
      placement.unmet = load.pieces;
    } else {
      line_up_gang(want);
      // Cheap workers may be too many for the limits where large ones are not.
      while (placement.unmet > 0 && (place_gang(opening, placement) ||
                                     (opening != Opening::none && place_gang(Opening::largest, placement)))) {
        --placement.unmet;
      }
      if (placement.unmet > 0 && opening != Opening::none && obstacle_ != Obstacle::no_shape &&
          !ever_fits(want)) {
        obstacle_ = Obstacle::never_enough;
      }
      // Less urgent work must not take the room that this job is waiting for.
      if (placement.unmet > 0 && obstacle_ == Obstacle::pool_max) packing_.room.workers = 0;
    }
    placement.obstacle = placement.unmet > 0 ? obstacle_ : Obstacle::none;
  }

  // No two parts share a worker, so one that could go anywhere must not take another's only choice.
  void line_up_gang(const Want& want) {
    gang_loads_.clear();
    for (const auto& part : want.demand->parts)
      gang_loads_.push_back({&want, part.need, part.pieces, part.min_workers, part.max_workers});
    if (gang_loads_.size() > 1)
      std::ranges::stable_sort(gang_loads_, {}, [&](const Load& load) { return choice_for(load); });
  }

  // Places one copy of the job that is lined up, or leaves everything as it was.
  bool place_gang(Opening opening, Placement& placement) {
    const std::size_t bins_before = packing_.bins.size();
    gang_ = ++gangs_;
    undo_.clear();
    Placement pieces;
    const bool placed = std::ranges::all_of(gang_loads_, [&](Load load) {
      fill(load, opening, pieces);
      return load.pieces == 0;
    });
    gang_ = 0;
    if (!placed) {
      for (auto& [index, bin] : undo_) packing_.bins[index] = std::move(bin);
      while (packing_.bins.size() > bins_before) close_last_bin(problem_, packing_);
    } else if (pieces.on_new > 0) {
      ++placement.on_new;
    } else if (pieces.on_starting > 0) {
      ++placement.on_starting;
    } else {
      ++placement.on_ready;
      if (!placement.idle_bin) placement.idle_bin = pieces.idle_bin;
    }
    return placed;
  }

  // Least for a part that names its workers, and then for one that few shapes can hold.
  [[nodiscard]] std::pair<bool, std::ptrdiff_t> choice_for(const Load& load) const {
    const Need& need = problem_.needs[load.need];
    return {need.only.empty(), std::ranges::count_if(problem_.offers, [&](const Offer& offer) {
              return allows_kind(need, offer.kind) && need.pieces_in(offer.size) >= load.least_per_bin();
            })};
  }

  // Whether the job would fit if the pool had nothing else to do.
  [[nodiscard]] bool ever_fits(const Want& want) const {
    std::int64_t workers = 0;
    for (const auto& part : want.demand->parts) {
      const Need& need = problem_.needs[part.need];
      std::int64_t largest = 1;
      std::int64_t candidates = 0;
      for (const auto& offer : problem_.offers) {
        const int fitting = allows_kind(need, offer.kind) ? need.pieces_in(offer.size) : 0;
        largest = std::max<std::int64_t>(largest, fitting);
        if (fitting > 0) candidates += static_cast<std::int64_t>(offer.most);
      }
      const auto needed = std::max<std::int64_t>(part.min_workers, (part.pieces + largest - 1) / largest);
      if (needed > candidates) return false;
      workers += needed;
    }
    return workers <= problem_.pool_max;
  }

  void fill(Load& load, Opening opening, Placement& placement) {
    const Need& need = problem_.needs[load.need];
    // Bins only ever lose room, so each need skips for good those that could not take it.
    std::size_t& cursor = cursors_[(2 * load.need) + (load.want->avoids_shared ? 1 : 0)];
    while (gang_ == 0 && first_open_ < packing_.bins.size() &&
           packing_.bins[first_open_].free.millicores <= 0)
      ++first_open_;
    cursor = std::max(cursor, first_open_);
    // A bin that was too small for its share may do for what the larger ones have left.
    for (bool again = true; std::exchange(again, false);) {
      bool passed_over = false;
      for (std::size_t i = cursor; i < packing_.bins.size() && load.pieces > 0; ++i) {
        const Bin& bin = packing_.bins[i];
        if (gang_ != 0 && bin.gang == gang_) continue;
        const int fitting = suits(bin, need, *load.want) ? need.pieces_in(bin.free) : 0;
        if (fitting == 0 && i == cursor) ++cursor;
        const int share = load.share(fitting);
        if (share > 0) put(load, share, i, placement);
        again = again || (passed_over && share > 0);
        passed_over = passed_over || (fitting > 0 && share == 0);
      }
    }
    while (load.pieces > 0 && opening != Opening::none) {
      const auto offer = choose_offer(load, opening);
      if (!offer) return;
      open_bin(problem_, packing_, *offer, need);
      put(load, load.share(need.pieces_in(packing_.bins.back().free)), packing_.bins.size() - 1, placement);
    }
  }

  void put(Load& load, int pieces, std::size_t index, Placement& placement) {
    Bin& bin = packing_.bins[index];
    if (gang_ != 0) undo_.emplace_back(index, bin);
    if (index >= problem_.bins.size()) {
      placement.on_new += pieces;
    } else {
      (bin.ready ? placement.on_ready : placement.on_starting) += pieces;
    }
    if (bin.ready && !bin.shared && !placement.idle_bin) placement.idle_bin = index;
    consume(bin.free, problem_.needs[load.need], pieces);
    bin.empty = false;
    bin.used = true;
    bin.gang = gang_;
    load.pieces -= pieces;
    --load.min_workers;
    if (load.max_workers != unbounded) --load.max_workers;
  }

  std::optional<std::size_t> choose_offer(const Load& load, Opening opening) {
    const Need& need = problem_.needs[load.need];
    std::optional<std::size_t> best;
    std::tuple<bool, int, double> best_rank;
    for (std::size_t i = 0; i < problem_.offers.size(); ++i) {
      const Offer& offer = problem_.offers[i];
      const int share = allows_kind(need, offer.kind) ? load.share(need.pieces_in(offer.size)) : 0;
      if (share == 0) continue;
      Obstacle obstacle = obstacle_to(problem_, packing_, i, need);
      const int opened = problem_.room.by_shape[offer.shape] - packing_.room.by_shape[offer.shape];
      if (obstacle == Obstacle::none && gang_ != 0 && opened >= offer.ceiling)
        obstacle = Obstacle::provider_ceiling;
      if (obstacle == Obstacle::none && problem_.now < load.want->since + offer.grace)
        obstacle = Obstacle::grace;
      if (obstacle != Obstacle::none) {
        // In a moment this may turn out to be the cheapest.
        if (obstacle == Obstacle::unready) {
          obstacle_ = obstacle;
          return std::nullopt;
        }
        obstacle_ = std::max(obstacle_, obstacle);
        continue;
      }
      const bool failed_this_work = offer.failed_at >= load.want->since;
      const std::tuple rank{failed_this_work, opening == Opening::largest ? -share : 0,
                            offer.price / worth_when_full(offer, load.need, share)};
      if (!best || rank < best_rank) {
        best = i;
        best_rank = rank;
      }
    }
    return best;
  }

  // What the work is worth that a new bin would end up holding.
  double worth_when_full(const Offer& offer, std::size_t first, int share) {
    Resources free = offer.size;
    consume(free, problem_.needs[first], share);
    double worth = worth_[first] * share;
    while (!fillers_.empty() && backlog_[fillers_.back()] <= 0) fillers_.pop_back();
    const auto last = fillers_.rbegin() + std::min(std::ssize(fillers_), lookahead);
    for (auto next = fillers_.rbegin(); next != last && free.millicores > 0; ++next) {
      const Need& need = problem_.needs[*next];
      if (backlog_[*next] <= 0 || !need.only.empty() || !allows_kind(need, offer.kind)) continue;
      const auto pieces = static_cast<int>(std::min<std::int64_t>(backlog_[*next], need.pieces_in(free)));
      if (pieces == 0) continue;
      consume(free, need, pieces);
      worth += worth_[*next] * pieces;
    }
    return worth;
  }

  const PackingProblem& problem_;
  Packing packing_;
  std::vector<std::size_t> cursors_;
  std::size_t first_open_ = 0;
  std::vector<std::int64_t> backlog_;  // by need, the pieces that later wants will bring
  std::vector<double> worth_;          // by need, the least that one piece can cost
  std::vector<std::size_t> fillers_;   // needs with a backlog, dearest last
  std::vector<Load> gang_loads_;
  std::size_t gang_ = 0;
  std::size_t gangs_ = 0;
  std::vector<std::pair<std::size_t, Bin>> undo_;
  Obstacle obstacle_ = Obstacle::none;
};

bool serves_as_much(const Packing& packing, const Packing& other) {
  return std::ranges::equal(packing.placements, other.placements, std::less_equal{}, &Placement::unmet,
                            &Placement::unmet);
}

}  // namespace

Packing pack(const PackingProblem& problem) {
  std::vector<std::size_t> order(problem.wants.size());
  std::iota(order.begin(), order.end(), 0);
  Packing by_urgency = Packer(problem).run(order);
  if (by_urgency.bins.size() == problem.bins.size() || order.size() < 2 || order.size() > longest_reordered) {
    return by_urgency;
  }
  Packer packer(problem);
  std::ranges::stable_sort(order, std::greater{},
                           [&](std::size_t i) { return packer.worth_of(problem.wants[i]); });
  Packing by_size = std::move(packer).run(order);
  return by_size.price < by_urgency.price && serves_as_much(by_size, by_urgency) ? by_size : by_urgency;
}

std::optional<std::size_t> cheapest_offer(const PackingProblem& problem, const Packing& packing,
                                          const policy::Shape* only) {
  const Need anything;
  std::optional<std::size_t> best;
  const auto rank = [&](std::size_t i) {
    const Offer& offer = problem.offers[i];
    return std::tuple(offer.grace, offer.price);
  };
  for (std::size_t i = 0; i < problem.offers.size(); ++i) {
    if (only != nullptr && problem.offers[i].rules != only) continue;
    const Obstacle obstacle = obstacle_to(problem, packing, i, anything);
    if (obstacle == Obstacle::unready) return std::nullopt;
    if (obstacle == Obstacle::none && (!best || rank(i) < rank(*best))) best = i;
  }
  return best;
}

bool open_cheapest(const PackingProblem& problem, Packing& packing, const policy::Shape* only) {
  const auto best = cheapest_offer(problem, packing, only);
  if (best) open_bin(problem, packing, *best, Need{});
  return best.has_value();
}

}  // namespace ebb::plan
