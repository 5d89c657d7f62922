#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "ebb/io/async.hpp"
#include "ebb/model/action.hpp"

namespace ebb::runtime {

using io::Task;

// What a probe or a scaler is told of its place.
struct Context {
  std::string owner;
  std::string pool;
  std::filesystem::path state_dir;
  std::filesystem::path policy_dir;
  // To be called when there is news that should not wait for the next poll.
  std::function<void()> changed = [] {};
  bool dry_run = true;   // nothing may be changed unasked
  Names listed_nodes{};  // by any pool; only for a check
};

// A line of `ebb check --connect`. Only an error fails the check.
struct Finding {
  Level level = Level::info;
  std::string text;
};
using Findings = std::vector<Finding>;

}  // namespace ebb::runtime
