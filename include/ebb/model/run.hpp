#pragma once

#include <optional>
#include <string>

#include "ebb/model/money.hpp"

namespace ebb {

inline constexpr std::int64_t whole_share = 1'000'000;

// One job's stay on one worker.
struct Run {
  std::string job;
  std::string user;
  std::string account;
  Millis began = 0;
  std::optional<Millis> ended{};
  std::int64_t share = whole_share;  // of the worker, in millionths
  bool estimated = false;
  Millis submitted = 0;  // when it could first have begun; 0 if that is not known
};

}  // namespace ebb
