#pragma once

#include "backends/slurm/client/controller.hpp"
#include "backends/users/notebook.hpp"
#include "ebb/runtime/scaler.hpp"

namespace ebb::slurm {

// Workers that are Slurm jobs.
struct JobRecipe : runtime::ScalerRecipe, users::WorkerCommand {
  enum class Submitter : std::uint8_t { daemon, named_user, clusters_user };

  Names options;
  policy::Variables env;
  Submitter submitter = Submitter::daemon;
  std::string user;
  std::optional<Duration> time_limit;
  std::optional<Duration> drain_before;
  CommandOptions slurm;

  [[nodiscard]] std::string version(const policy::Shape& shape) const override {
    return version_of(fmt::format("{}\n{}", join(command, "\n"), join(options, "\n")), env, shape);
  }
  [[nodiscard]] std::shared_ptr<runtime::Scaler> make(const runtime::Context& context) const override;
};

}  // namespace ebb::slurm
