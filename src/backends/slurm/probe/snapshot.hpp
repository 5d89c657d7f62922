#pragma once

#include "pool_nodes.hpp"
#include "queue.hpp"

namespace ebb::slurm {

// All that one read of the controller has found.
struct Snapshot {
  Configuration configuration;
  std::vector<Node> nodes;
  std::vector<Reservation> reservations;
  Queue queue;  // may be older than the rest
  Moment now{};

  [[nodiscard]] const Reservation* reservation(std::string_view name) const {
    const auto found = std::ranges::find(reservations, name, &Reservation::name);
    return found == reservations.end() ? nullptr : &*found;
  }
};

// Each pool closes nodes with one reservation, whose name begins like this.
inline constexpr std::string_view closure_prefix = "ebb-closed-";
// It ends by itself unless it is renewed, but only beyond the time for which Slurm's backfilling plans.
Duration closure_life(const Configuration& configuration);
// If it ends this soon, Slurm plans jobs for its nodes, and so tells which of them each would take.
Duration short_closure_life(const Configuration& configuration);

// `closure` is the name of the pool's own reservation.
Observation observe(const Snapshot& snapshot, const PoolNodes& pool, const Marks& marks,
                    std::string_view closure);
// Slurm flags the nodes of a maintenance reservation only some time after it has begun.
void flag_maintenance(const std::vector<Reservation>& reservations, std::vector<Node>& nodes);
// Those that hold any of the pool's nodes.
Names partitions_of(const std::vector<Node>& nodes, const PoolNodes& pool);

}  // namespace ebb::slurm
