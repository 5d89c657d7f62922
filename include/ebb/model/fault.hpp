#pragma once

#include <optional>

#include "ebb/model/action.hpp"
#include "ebb/model/time.hpp"

namespace ebb {

// A fault that may last. It gives a journal line when it begins, now and then, and when it ends.
class Fault {
 public:
  explicit Fault(std::string event) : event_(std::move(event)) {}

  // One that ends within `patience` gives no line at all.
  [[nodiscard]] std::optional<LogLine> raise(const std::string& message, Instant now, Duration patience = 0s);
  [[nodiscard]] std::optional<LogLine> clear(std::string_view message, Instant now);
  explicit operator bool() const { return since_ != never; }
  [[nodiscard]] const std::string& message() const { return message_; }

 private:
  std::string event_;
  std::string message_;
  Instant since_ = never;
  Instant logged_at_ = long_ago;
};

}  // namespace ebb
