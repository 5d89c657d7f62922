#pragma once

#include "ebb/pool/probe.hpp"
#include "ebb/slurm/controller.hpp"
#include "marks.hpp"

namespace ebb::probes::slurm {

// How to reach one controller.
struct Route {
  CommandOptions commands;
  std::optional<RestOptions> rest;

  [[nodiscard]] std::shared_ptr<Controller> open(LoadMeter meter) const {
    return rest ? make_rest_controller(*rest, commands, std::move(meter))
                : make_command_controller(commands, std::move(meter));
  }
};

struct SlurmRecipe : pool::ProbeRecipe {
  Route route;
  Names partitions;
  Operator machines = Operator::ebb;

  [[nodiscard]] std::shared_ptr<pool::Probe> make(const pool::Context& context,
                                                  std::shared_ptr<const policy::Pool> pool) const override;
};

// Slurm's own power saving as a scaler.
std::shared_ptr<policy::ScalerSettings> make_power_saving_scaler();

}  // namespace ebb::probes::slurm
