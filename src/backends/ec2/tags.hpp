#pragma once

#include "replies.hpp"

// All instances of one request get the same tags, so those hold all their names, by launch index.
namespace ebb::ec2 {

inline constexpr const char* pool_tag = "ebb:pool";
inline constexpr const char* version_tag = "ebb:version";
inline constexpr std::size_t most_tags = 50;
inline constexpr std::size_t longest_tag = 256;

Tags tags_naming(const Names& names);
// Empty if its tags name no worker.
std::string worker_of(const Instance& instance);

}  // namespace ebb::ec2
