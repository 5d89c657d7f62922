#pragma once

#include "ebb/model/time.hpp"
#include "state.hpp"

// Readers of what Slurm's commands print. Each throws Failure rather than guess.
namespace ebb::slurm {

// 2205 for "22.05.8" or "slurm-wlm 22.05.8"; 0 if it names no release.
int release_in(std::string_view version);

// The argument of `squeue -O` whose output read_jobs() reads. An account may hold any bytes, so each job ends
// in `terminator`, which no user can guess. `release` is squeue's own.
std::string job_format(std::string_view terminator, int release);
void read_jobs(std::string_view squeue, std::string_view terminator, int release, const JobVisitor& visit);
std::vector<Node> read_nodes(std::string_view scontrol);
std::vector<Reservation> read_reservations(std::string_view scontrol);
Activity read_activity(std::string_view sdiag);
Configuration read_configuration(std::string_view config, std::string_view partitions);
// The KEY=VALUE words of each line, as `scontrol --oneliner` prints them.
std::vector<Record> read_records(std::string_view scontrol);
// "gpu:a100:2(S:0),gres/fpga=1" and its other spellings.
Gres read_gres(std::string_view text);
// Of "cpu=2,node=1".
int requested_nodes(std::string_view tres);
std::int64_t memory_in(std::string_view tres);
// How many tasks "1-50:2,60%4" names, and how many may run at once.
std::pair<int, int> array_size(std::string_view tasks);
// "1-02:03:04" or "3:04". Nothing for "UNLIMITED" and the like.
std::optional<Duration> read_span(std::string_view text);
// Adds the count of one type of message to the controller, if those may change a job or a node.
void note_messages(std::string_view type, std::string_view count, Activity& activity);

}  // namespace ebb::slurm
