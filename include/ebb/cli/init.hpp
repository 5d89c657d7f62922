#pragma once

#include "ebb/cli/commands.hpp"
#include "ebb/io/async.hpp"
#include "ebb/io/json.hpp"
#include "ebb/model/failure.hpp"

// The places where `ebb init` looks. Each gives the YAML of one pool, or throws Failure to say why not.
namespace ebb::cli {

io::Task<std::string> draft_slurm_pool(InitOptions options);
io::Task<std::string> draft_dask_pool(InitOptions options);
io::Task<std::string> draft_kubernetes_pool(InitOptions options);

inline constexpr Duration init_timeout = 10s;

// JSON's strings are YAML too.
inline std::string yaml_text(const std::string& text) { return io::dump_json(text); }
// Something that the admin must still do.
inline void advise(std::string_view text) { fmt::print(stderr, "to do: {}\n", printable(text)); }

}  // namespace ebb::cli
