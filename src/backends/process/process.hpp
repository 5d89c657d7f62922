#pragma once

#include "ebb/backends/registry.hpp"

// Workers that are processes on this machine: systemd units when ebb is a service, and plain processes when
// not.
namespace ebb::process {

void add_to(backends::Registry& registry);

}  // namespace ebb::process
