#pragma once

#include "ebb/backends/registry.hpp"

// Machines that the site's own start, stop and list commands manage.
namespace ebb::command {

void add_to(backends::Registry& registry);

}  // namespace ebb::command
