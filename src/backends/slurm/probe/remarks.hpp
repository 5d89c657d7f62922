#pragma once

#include "backends/slurm/client/controller.hpp"
#include "ebb/model/demand.hpp"

// A remark is kept at the end of a job's AdminComment, which its user can read but not write. A tag tells
// whose it is: "ebb 4k2p holds it: the budget of account bio (3000 per month) is spent".
namespace ebb::slurm {

// Nothing if the job bears none with this tag.
std::optional<Remark> remark_on(const Job& job, std::string_view tag);
// The job as it is once that has been written.
Job with_remark(Job job, std::string_view tag, const Remark& remark);
Task<> write_remarks(std::shared_ptr<Controller> controller, std::string tag,
                     std::vector<std::pair<Job, Remark>> remarks);

}  // namespace ebb::slurm
