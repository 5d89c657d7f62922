#pragma once

#include "ebb/io/json.hpp"

// The parts that `status` and `explain` share. Each takes a pool as the daemon reports it.
namespace ebb::cli {

// A summary line, then each problem and notice.
std::string format_heading(const io::Json& pool);
// At most `most` of them.
std::string format_workers(const io::Json& pool, std::size_t most);

}  // namespace ebb::cli
