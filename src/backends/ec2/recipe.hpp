#pragma once

#include "credentials.hpp"
#include "ebb/runtime/scaler.hpp"

namespace ebb::ec2 {

inline constexpr std::ptrdiff_t longest_user_data = 16 << 10;

// One way to get instances. An empty type or subnet is the launch template's.
struct Choice {
  bool is_spot = false;
  std::string type;
  std::string subnet;

  [[nodiscard]] std::string describe() const;
  auto operator<=>(const Choice&) const = default;
};

struct Recipe : runtime::ScalerRecipe {
  Access access;
  std::string launch_template;
  std::string template_version;
  Names instance_types;
  std::vector<Choice> choices;  // in the order in which to try them
  std::string placement_group;
  std::string user_data;
  Tags tags;

  [[nodiscard]] std::string version(const policy::Shape& shape) const override;
  [[nodiscard]] std::shared_ptr<runtime::Scaler> make(const runtime::Context& context) const override;
};

}  // namespace ebb::ec2
