#pragma once

#include "backends/kubernetes/client/objects.hpp"
#include "ebb/model/worker.hpp"

namespace ebb::kube {

inline constexpr const char* version_label = "ebb/version";
inline constexpr const char* container_annotation = "ebb/container";

// A worker's pod in plain words.
Listed read_pod(const io::Json& pod);

}  // namespace ebb::kube
