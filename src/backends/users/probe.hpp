#pragma once

#include "backends/users/notebook.hpp"
#include "ebb/runtime/probe.hpp"

namespace ebb::users {

// Reads a user's scheduler through its plugin. One that has ended has no workers and no work.
struct NotebookProbeRecipe : runtime::ProbeRecipe {
  std::shared_ptr<Notebook> notebook;
  Duration timeout{};

  [[nodiscard]] std::shared_ptr<runtime::Probe> make(const runtime::Context& context,
                                                     std::shared_ptr<const policy::Pool> pool) const override;
};

}  // namespace ebb::users
