#pragma once

#include "ebb/io/json.hpp"
#include "state.hpp"

// Readers of slurmrestd's replies, from 22.05 to 25.11. Each throws Failure rather than guess.
namespace ebb::slurm {

// The reply, unless it reports an error.
io::Json read_reply(std::string_view body);
std::vector<Job> jobs_in(const io::Json& reply);
std::vector<Node> nodes_in(const io::Json& reply);
Activity activity_in(const io::Json& diagnostics);

}  // namespace ebb::slurm
