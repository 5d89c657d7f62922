#pragma once

#include "backends/kubernetes/client/objects.hpp"
#include "ebb/policy/command_line.hpp"
#include "ebb/policy/policy.hpp"
#include "ebb/policy/sizing.hpp"

namespace ebb::kube {

// A user's pod, from which workers are made. All that ebb does not own passes through untouched.
class PodTemplate {
 public:
  // From a Pod, anything else with a pod's `spec`, or a bare pod spec. `container` may be empty if it is
  // clear which one is the worker. Throws Failure.
  PodTemplate(io::Json document, const std::string& container);

  // The pod of one worker, named and sized, with the placeholders expanded.
  [[nodiscard]] io::Json pod(const policy::Variables& values, const policy::Shape& shape) const;
  [[nodiscard]] std::string version(const policy::Shape& shape) const;
  [[nodiscard]] std::string container_name() const;
  // By its limits, or else its requests, or else its flags. Throws Failure.
  [[nodiscard]] policy::AskedSize size() const;
  // By its flags and variables.
  [[nodiscard]] Resources dask_size() const;

 private:
  io::Json pod_;
  std::size_t container_ = 0;
};

// Reads the file that `field` names. Errors are reported with the template's own lines.
std::optional<PodTemplate> read_pod_template(const policy::Field& field, const std::string& container);

}  // namespace ebb::kube
