#pragma once

#include "backends/users/notebook.hpp"
#include "ebb/io/child.hpp"
#include "ebb/runtime/scaler.hpp"

namespace ebb::process {

struct Recipe : runtime::ScalerRecipe, users::WorkerCommand {
  policy::Variables env;

  [[nodiscard]] std::string version(const policy::Shape& shape) const override;
  [[nodiscard]] std::shared_ptr<runtime::Scaler> make(const runtime::Context& context) const override;
  // A worker's command, with only the variables that the policy and ebb give it.
  [[nodiscard]] io::Command command_for(const runtime::Context& context, const runtime::Batch& batch) const;
};

inline const std::string version_tag = "EBB_VERSION";

std::shared_ptr<runtime::Scaler> make_plain_scaler(const Recipe& recipe, const runtime::Context& context);
std::shared_ptr<runtime::Scaler> make_notebook_scaler(const Recipe& recipe, const runtime::Context& context);
std::shared_ptr<runtime::Scaler> make_unit_scaler(const Recipe& recipe, const runtime::Context& context);

}  // namespace ebb::process
