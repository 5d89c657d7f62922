#pragma once

#include "backends/slurm/client/controller.hpp"
#include "ebb/runtime/probe.hpp"
#include "marks.hpp"

namespace ebb::slurm {

// How to reach one controller.
struct Route {
  CommandOptions commands;
  std::optional<RestOptions> rest;

  [[nodiscard]] std::shared_ptr<Controller> open(LoadMeter meter) const {
    return rest ? make_rest_controller(*rest, commands, std::move(meter))
                : make_command_controller(commands, std::move(meter));
  }
};

struct SlurmRecipe : runtime::ProbeRecipe {
  Route route;
  Names partitions;
  Operator machines = Operator::ebb;

  [[nodiscard]] std::shared_ptr<runtime::Probe> make(const runtime::Context& context,
                                                     std::shared_ptr<const policy::Pool> pool) const override;
};

// Slurm's own power saving as a scaler.
std::shared_ptr<policy::ScalerSettings> make_power_saving_scaler();

}  // namespace ebb::slurm
