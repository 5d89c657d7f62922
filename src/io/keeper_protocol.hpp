#pragma once

#include <string>

// The daemon passes a keeper its orders in the environment, where other accounts cannot read them. The keeper
// sends each connection one line, "CODE HEX(OUTPUT) HEX(ERRORS)", once there is a result. Any byte sent to it
// releases it.
namespace ebb::io::keeper {

inline const std::string id_tag = "EBB_CALL";
inline const std::string argument_prefix = "KEEPER_ARGUMENT_";
inline const std::string log_variable = "KEEPER_LOG";
inline const std::string await_variable = "KEEPER_AWAITS_DESCENDANTS";
inline constexpr std::size_t output_limit = 1 << 20;

inline std::string address(const std::string& id) { return "@ebb-keeper-" + id; }

}  // namespace ebb::io::keeper
