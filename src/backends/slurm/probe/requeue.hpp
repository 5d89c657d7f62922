#pragma once

#include "backends/slurm/client/controller.hpp"

namespace ebb::slurm {

// Puts batch jobs that wait for their nodes back in the queue, free to begin at once and with their settings
// as they were. `fail_nodes` runs once they would all survive it. That moves them better than a request to
// requeue, after which Slurm 22.05 never runs a job that had whole nodes which were all off.
io::Task<> send_back(std::shared_ptr<ebb::slurm::Controller> controller, std::vector<ebb::slurm::Job> jobs,
                     std::function<io::Task<>()> fail_nodes = nullptr);

}  // namespace ebb::slurm
