#pragma once

#include "backends/slurm/client/controller.hpp"
#include "ebb/runtime/probe.hpp"
#include "marks.hpp"

namespace ebb::slurm {

// Updates for many nodes, of which those that are alike share a request.
using Updates = std::map<NodeUpdate, Names>;
Task<> apply(std::shared_ptr<Controller> controller, Updates updates);

// Whether a job that cannot go back to the queue may fail.
enum class Interactive : std::uint8_t { keep, fail };

// Takes nodes through Slurm's power states. Each call reads the nodes first, and makes the step that their
// state calls for, so any may be repeated.
//
// A drain or `down` ends the job of a node that is off or booting, and Slurm may give such a node a job at
// any moment. `power_down_asap` never does, so it always comes first.
class PowerControl {
 public:
  PowerControl(std::shared_ptr<Controller> controller, Marks marks)
      : controller_(std::move(controller)), marks_(std::move(marks)) {}

  Task<> power_up(Names names);
  Task<> admit(std::vector<runtime::Admission> workers);
  Task<> power_down(Names names);
  // Returns the nodes that it has left as they were, for jobs that are interactive or have begun.
  Task<Names> requeue(Names names, Interactive interactive);
  // Their machines are gone.
  Task<> forget(Names names);
  // They have no machines.
  Task<> switch_off(Names names);

 private:
  // A node that was deleted from Slurm is left out.
  Task<std::vector<Node>> read(Names names);
  Task<std::vector<Job>> jobs_on(Names names);
  Task<> force_down(Names names);
  [[nodiscard]] std::optional<NodeUpdate> step_down(const Node& node) const;

  std::shared_ptr<Controller> controller_;
  Marks marks_;
};

}  // namespace ebb::slurm
