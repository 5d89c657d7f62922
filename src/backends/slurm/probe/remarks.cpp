#include "backends/slurm/probe/remarks.hpp"

namespace ebb::slurm {
namespace {

std::string opening_of(std::string_view tag, bool holds) {
  return fmt::format("ebb {}{}: ", tag, holds ? " holds it" : "");
}

// What the site and other pools have written stays.
std::string comment_with(const Job& job, std::string_view tag, const Remark& remark) {
  Names parts;
  for (const auto part : split(job.admin_comment, '|')) {
    if (!part.empty() && !part.starts_with(fmt::format("ebb {}", tag))) parts.emplace_back(part);
  }
  if (!remark.text.empty()) parts.push_back(opening_of(tag, remark.holds) + remark.text);
  if (!remark.text.empty()) std::ranges::replace(parts.back(), '|', ' ');
  return join(parts, "|");
}

// A job may have ended since it was read.
Task<> tell(std::shared_ptr<Controller> controller, Names arguments) {
  try {
    co_await controller->scontrol(std::move(arguments));
  } catch (const Failure& failure) {
    if (!contains(failure.what(), "already finished") && !contains(failure.what(), "Invalid job id")) throw;
  }
}

}  // namespace

std::optional<Remark> remark_on(const Job& job, std::string_view tag) {
  if (job.admin_comment.empty() || has_ended(job.state)) return std::nullopt;
  for (const auto part : split(job.admin_comment, '|')) {
    for (const bool holds : {false, true}) {
      const std::string opening = opening_of(tag, holds);
      if (part.starts_with(opening))
        return Remark{std::string(part.substr(opening.size())), holds && job.priority == 0};
    }
  }
  return std::nullopt;
}

Job with_remark(Job job, std::string_view tag, const Remark& remark) {
  if (remark.holds != remark_on(job, tag).value_or(Remark()).holds) job.priority = remark.holds ? 0 : 1;
  job.admin_comment = comment_with(job, tag, remark);
  return job;
}

Task<> write_remarks(std::shared_ptr<Controller> controller, std::string tag,
                     std::vector<std::pair<Job, Remark>> remarks) {
  for (const auto& [job, remark] : remarks) {
    // Before its remark goes, so that no job is ever held without one.
    Names release{"release", job.shown_id()};
    if (!remark.holds && remark_on(job, tag).value_or(Remark()).holds)
      co_await tell(controller, std::move(release));
    Names update{"update", "job=" + job.shown_id(), "admincomment=" + comment_with(job, tag, remark)};
    if (remark.holds) update.emplace_back("priority=0");
    co_await tell(controller, std::move(update));
  }
}

}  // namespace ebb::slurm
