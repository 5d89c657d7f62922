#include "pod_status.hpp"

#include <fmt/core.h>

namespace ebb::kube {
namespace {

using io::Json;

std::string why_it_ended(const Json& terminated) {
  if (text_at(terminated, {"reason"}) == "OOMKilled") return "its pod ran out of memory and was killed";
  const std::string message = last_line(text_at(terminated, {"message"}));
  return fmt::format("its container exited with {}{}{}", at(terminated, {"exitCode"}).dump(),
                     message.empty() ? "" : ": ", message);
}

std::string why_it_waits(const Json& status) {
  const std::string reason = text_at(status, {"state", "waiting", "reason"});
  // Kubernetes alternates between two reasons here, and one wording keeps the journal quiet.
  if (contains(reason, "Image"))
    return fmt::format("its image {} cannot be pulled", excerpt(text_at(status, {"image"})));
  if (reason.empty() || reason == "ContainerCreating" || reason == "PodInitializing") return {};
  return fmt::format("its container cannot start ({}): {}", reason,
                     excerpt(text_at(status, {"state", "waiting", "message"})));
}

}  // namespace

Listed read_pod(const Json& pod) {
  Listed entry{name_of(pod), label(pod, version_label)};
  entry.space = namespace_of(pod);
  const std::string phase = text_at(pod, {"status", "phase"});
  entry.ended = phase == "Succeeded" || phase == "Failed";
  entry.failed = phase == "Failed";
  if (entry.ended)
    entry.problem = fmt::format("its pod ended ({})", excerpt(text_at(pod, {"status", "reason"}) + " " +
                                                              text_at(pod, {"status", "message"})));

  const std::string worker = text_at(pod, {"metadata", "annotations", container_annotation});
  for (const char* statuses : {"initContainerStatuses", "containerStatuses"}) {
    for (const auto& status : list_at(pod, {"status", statuses})) {
      const Json& terminated = at(status, {"state", "terminated"});
      // A sidecar keeps the pod running after its worker has ended.
      if (terminated.is_object() &&
          (text_at(status, {"name"}) == worker || (entry.failed && terminated["exitCode"] != 0))) {
        entry.ended = true;
        entry.failed = at(terminated, {"exitCode"}) != 0;
        entry.problem = why_it_ended(terminated);
      }
      if (entry.problem.empty()) entry.problem = why_it_waits(status);
    }
  }
  if (const Json& scheduled = condition(pod, "PodScheduled");
      !entry.ended && text_at(scheduled, {"status"}) == "False") {
    entry.problem = "its pod is unschedulable: " + excerpt(text_at(scheduled, {"message"}));
  }
  if (is_terminating(pod)) {
    entry.must_leave = "its pod is being deleted";
    entry.failed = false;
  }
  return entry;
}

}  // namespace ebb::kube
