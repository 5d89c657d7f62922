#pragma once

#include "site.hpp"

namespace ebb::ec2 {

// Tries each request that the recipe needs, with DryRun.
Task<runtime::Findings> check_rights(Recipe recipe, runtime::Context context, Site* site,
                                     std::vector<runtime::Batch> samples);

}  // namespace ebb::ec2
