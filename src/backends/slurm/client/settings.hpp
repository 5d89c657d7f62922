#pragma once

#include <set>

#include "ebb/model/time.hpp"
#include "state.hpp"

// What slurm.conf says about power saving.
namespace ebb::slurm {

// Whether the setting, which is a list, holds `item`; in lower case.
bool lists(const Configuration& configuration, const std::string& key, std::string_view item);
std::optional<std::int64_t> parameter_in(const Configuration& configuration, const std::string& key,
                                         std::string_view name);
// A line of slurm.conf with one more item in its list, or another value for one.
std::string with_item(const Configuration& configuration, const std::string& key, std::string_view item);
// Of "60 sec". Nothing for "INFINITE" and the like.
std::optional<Duration> seconds_in(std::string_view value);
int release_of(const Configuration& configuration);

// Whether ResumeProgram or SuspendProgram does anything.
bool runs_own_programs(const Configuration& configuration);
// Whether SuspendTime is set, for all nodes or for a partition. Releases before 23.02 show only the former.
bool has_suspend_time(const Configuration& configuration);
// Whether cloud nodes cannot be seen while they are powered down.
bool hides_cloud_nodes(const Configuration& configuration);
// None if Slurm leaves the machines to ebb. Otherwise all the lines that differ from those that ebb asks for.
Names missing_power_lines(const Configuration& configuration);
// Those that Slurm's power saving leaves up. Where only their number is set, those that are up come first.
std::set<std::string> exempt_nodes(const Configuration& configuration, const std::vector<Node>& nodes);

}  // namespace ebb::slurm
