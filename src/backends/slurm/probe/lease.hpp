#pragma once

#include "backends/slurm/client/controller.hpp"
#include "pool_nodes.hpp"

namespace ebb::slurm {

// Keeps the lease at the end of the comment of the pool's first node. Unlike a reservation or a partition,
// that can change without breaking off Slurm's backfilling.
class CommentLease {
 public:
  CommentLease(std::shared_ptr<Controller> controller, const std::string& owner, const PoolNodes& pool);

  Task<std::string> read();
  // Beside whatever else the comment held at the last read.
  Task<> write(std::string text);

 private:
  std::shared_ptr<Controller> controller_;
  std::string node_;
  std::string opening_;
  std::string rest_;
};

}  // namespace ebb::slurm
