#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "ebb/cost/tally.hpp"
#include "ebb/policy/sizing.hpp"

// What any local user may ask of the daemon: one line of JSON.
namespace ebb::runtime {

inline constexpr std::size_t longest_user_request = 8192;

struct WhyRequest {
  std::string subject;  // a job or a cluster; empty for all
};

// Makes a cluster known, or changes it. It may be repeated.
struct ClusterRequest {
  std::string entry;  // empty for the only one that admits the user
  std::string name;
  std::string id;  // random; the cluster listens at an address made from it
  std::string python;
  Names arguments;  // for its workers
  policy::AskedSize size;
  int min = 0;
  int now = 0;  // the fewest workers for a short while
  std::optional<int> max;
  std::string text;  // that it was read from
};

using UserRequest = std::variant<WhyRequest, cost::Query, ClusterRequest>;

// Throws Failure.
UserRequest parse_user_request(std::string_view text);

}  // namespace ebb::runtime
