#pragma once

#include "ebb/runtime/discovery.hpp"

namespace ebb::users {

struct Recipe : runtime::DiscoveryRecipe {
  Names users;
  Names groups;
  Duration timeout = 10s;

  [[nodiscard]] std::shared_ptr<runtime::Discovery> open(runtime::Runtime& runtime,
                                                         engine::PoolPolicy policy) const override;
  [[nodiscard]] io::Task<runtime::Findings> check(runtime::Context context,
                                                  engine::PoolPolicy policy) const override;
};

inline const Recipe& recipe_of(const policy::Pool& entry) {
  return dynamic_cast<const Recipe&>(*entry.probe);
}

}  // namespace ebb::users
