#pragma once

#include "power.hpp"
#include "snapshot.hpp"

namespace ebb::slurm {

// What Slurm's record of a pool's nodes lacks.
struct Repairs {
  std::vector<PoolNodes::Declaration> to_create;
  Names to_delete;
  Updates updates;  // weights and addresses

  [[nodiscard]] bool empty() const { return to_create.empty() && to_delete.empty() && updates.empty(); }
};

// `prices` are by shape, for an hour.
Repairs find_repairs(const Snapshot& snapshot, const PoolNodes& pool, const Marks& marks,
                     const std::vector<double>& prices);
Task<> make_repairs(std::shared_ptr<Controller> controller, Repairs repairs);
// Makes the reservation hold just these nodes. With none, it is deleted.
Task<> close_nodes(std::shared_ptr<Controller> controller, std::string reservation, Names nodes,
                   Duration life = 0s);
Task<> shorten_closure(std::shared_ptr<Controller> controller, std::string reservation, Duration life);
// The pool's dynamic nodes that Slurm would let go.
Names removable_nodes(const std::vector<Node>& nodes, const PoolNodes& pool, const Marks& marks);

}  // namespace ebb::slurm
