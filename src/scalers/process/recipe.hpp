#pragma once

#include "ebb/io/child.hpp"
#include "ebb/pool/scaler.hpp"

namespace ebb::scalers::process {

struct Recipe : pool::ScalerRecipe {
  Names command;
  policy::Variables env;

  [[nodiscard]] std::string version(const policy::Shape& shape) const override;
  [[nodiscard]] std::shared_ptr<pool::Scaler> make(const pool::Context& context) const override;
  // A worker's command, with only the variables that the policy and ebb give it.
  [[nodiscard]] io::Command command_for(const pool::Context& context, const pool::Batch& batch) const;
};

inline const std::string version_tag = "EBB_VERSION";

std::shared_ptr<pool::Scaler> make_plain_scaler(const Recipe& recipe, const pool::Context& context);
std::shared_ptr<pool::Scaler> make_unit_scaler(const Recipe& recipe, const pool::Context& context);

}  // namespace ebb::scalers::process
