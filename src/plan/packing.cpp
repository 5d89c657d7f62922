#include "packing.hpp"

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

bool suits(const Bin& bin, const Need& need, const Want& want) {
  return (bin.empty || !need.exclusive) && (!bin.shared || !want.avoids_shared);
}

void consume(Resources& free, const Need& need, int pieces) {
  free.add(need.per_piece, -pieces);
  if (need.exclusive) free.millicores = 0;
}

// The pieces of one part that are still to be placed.
struct Load {
  const Want* want;
  std::size_t need;
  int pieces;
  int min_workers = 0;
  int most_per_bin = unbounded;

  [[nodiscard]] int share(int fitting) const {
    return std::max(0, std::min({fitting, most_per_bin, pieces - std::max(0, min_workers - 1)}));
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
    return worth_[want.demand->part.need] * want.demand->part.pieces;
  }

 private:
  [[nodiscard]] double lowest_price_per_piece(const Need& need) const {
    double lowest = 0;
    for (const auto& offer : problem_.offers) {
      if (need.pieces_in(offer.size) == 0) continue;
      const double price =
          offer.price * (need.exclusive ? 1 : std::max(1e-6, need.per_piece.share_of(offer.size)));
      if (lowest == 0 || price < lowest) lowest = price;
    }
    return lowest;
  }

  void add_backlog(std::size_t index, std::int64_t sign) {
    const Part& part = problem_.wants[index].demand->part;
    backlog_[part.need] += sign * packing_.placements[index].unmet * part.pieces;
  }

  void place(std::size_t index, Opening opening) {
    const Want& want = problem_.wants[index];
    Placement& placement = packing_.placements[index];
    if (placement.unmet == 0) return;
    const Part& part = want.demand->part;
    obstacle_ = Obstacle::no_shape;
    if (part.pieces == 1) {
      Load load{&want, part.need, placement.unmet, 0, problem_.needs[part.need].exclusive ? 1 : unbounded};
      fill(load, opening, placement);
      placement.unmet = load.pieces;
    } else {
      // Cheap workers may be too many for the limits where large ones are not.
      while (placement.unmet > 0 &&
             (place_gang(want, opening, placement) ||
              (opening != Opening::none && place_gang(want, Opening::largest, placement)))) {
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

  // Places one copy of the job, or leaves everything as it was.
  bool place_gang(const Want& want, Opening opening, Placement& placement) {
    const std::size_t bins_before = packing_.bins.size();
    gang_ = ++gangs_;
    undo_.clear();
    Placement pieces;
    const Part& part = want.demand->part;
    Load load{&want, part.need, part.pieces, part.min_workers};
    fill(load, opening, pieces);
    const bool placed = load.pieces == 0;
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

  // Whether the job would fit if the pool had nothing else to do.
  [[nodiscard]] bool ever_fits(const Want& want) const {
    const Part& part = want.demand->part;
    std::int64_t largest = 1;
    std::int64_t candidates = 0;
    for (const auto& offer : problem_.offers) {
      const int fitting = problem_.needs[part.need].pieces_in(offer.size);
      largest = std::max<std::int64_t>(largest, fitting);
      if (fitting > 0) candidates += offer.rules != nullptr ? offer.rules->max : unbounded;
    }
    const auto needed = std::max<std::int64_t>(part.min_workers, (part.pieces + largest - 1) / largest);
    return needed <= std::min<std::int64_t>(candidates, problem_.pool_max);
  }

  void fill(Load& load, Opening opening, Placement& placement) {
    const Need& need = problem_.needs[load.need];
    // Bins only ever lose room, so each need skips for good those that could not take it.
    std::size_t& cursor = cursors_[(2 * load.need) + (load.want->avoids_shared ? 1 : 0)];
    while (gang_ == 0 && first_open_ < packing_.bins.size() &&
           packing_.bins[first_open_].free.millicores <= 0)
      ++first_open_;
    cursor = std::max(cursor, first_open_);
    for (std::size_t i = cursor; i < packing_.bins.size() && load.pieces > 0; ++i) {
      const Bin& bin = packing_.bins[i];
      if (gang_ != 0 && bin.gang == gang_) continue;
      const int fitting = suits(bin, need, *load.want) ? need.pieces_in(bin.free) : 0;
      if (fitting == 0 && i == cursor) ++cursor;
      if (const int share = load.share(fitting); share > 0) put(load, share, i, placement);
    }
    while (load.pieces > 0 && opening != Opening::none) {
      const auto offer = choose_offer(load, opening);
      if (!offer) return;
      open_bin(problem_, packing_, *offer);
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
  }

  std::optional<std::size_t> choose_offer(const Load& load, Opening opening) {
    const Need& need = problem_.needs[load.need];
    std::optional<std::size_t> best;
    std::tuple<bool, int, double> best_rank;
    for (std::size_t i = 0; i < problem_.offers.size(); ++i) {
      const Offer& offer = problem_.offers[i];
      const int share = load.share(need.pieces_in(offer.size));
      if (share == 0) continue;
      Obstacle obstacle = obstacle_to(offer, packing_.room);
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
      if (backlog_[*next] <= 0) continue;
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

void open_bin(const PackingProblem& problem, Packing& packing, std::size_t index) {
  const Offer& offer = problem.offers[index];
  packing.bins.push_back({.name = {}, .free = offer.size, .offer = index});
  packing.room.take(offer);
  packing.price += offer.price;
}

void close_last_bin(const PackingProblem& problem, Packing& packing) {
  const Offer& offer = problem.offers[packing.bins.back().offer];
  packing.room.take(offer, -1);
  packing.price -= offer.price;
  packing.bins.pop_back();
}

Obstacle obstacle_to(const Offer& offer, const Room& room) {
  if (offer.closed == Obstacle::unready) return offer.closed;
  if (room.by_shape[offer.shape] <= 0) return Obstacle::shape_max;
  if (offer.closed != Obstacle::none) return offer.closed;
  if (offer.spend > 0 && offer.spend > room.spend + 1e-9) return Obstacle::budget;
  return room.workers > 0 ? Obstacle::none : Obstacle::pool_max;
}

Packing pack(const PackingProblem& problem) {
  std::vector<std::size_t> order(problem.wants.size());
  std::ranges::iota(order, 0);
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
  std::optional<std::size_t> best;
  const auto rank = [&](std::size_t i) {
    const Offer& offer = problem.offers[i];
    return std::tuple(offer.grace, offer.price);
  };
  for (std::size_t i = 0; i < problem.offers.size(); ++i) {
    if (only != nullptr && problem.offers[i].rules != only) continue;
    const Obstacle obstacle = obstacle_to(problem.offers[i], packing.room);
    if (obstacle == Obstacle::unready) return std::nullopt;
    if (obstacle == Obstacle::none && (!best || rank(i) < rank(*best))) best = i;
  }
  return best;
}

bool open_cheapest(const PackingProblem& problem, Packing& packing, const policy::Shape* only) {
  const auto best = cheapest_offer(problem, packing, only);
  if (best) open_bin(problem, packing, *best);
  return best.has_value();
}

}  // namespace ebb::plan
