#pragma once

#include "ebb/backends/registry.hpp"
#include "ebb/io/json.hpp"
#include "ebb/model/failure.hpp"

// For the back ends' parts of `ebb init`.
namespace ebb::backends {

inline constexpr Duration init_timeout = 10s;

// JSON's strings are YAML too.
inline std::string yaml_text(const std::string& text) { return io::dump_json(text); }
// Something that the admin must still do.
inline void advise(std::string_view text) { fmt::print(stderr, "to do: {}\n", printable(text)); }

}  // namespace ebb::backends
