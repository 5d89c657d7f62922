#pragma once

#include "ebb/backends/registry.hpp"

// Instances of Amazon EC2, on demand and spot.
namespace ebb::ec2 {

void add_to(backends::Registry& registry);

}  // namespace ebb::ec2
