#pragma once

#include <string>
#include <string_view>

#include "ebb/model/action.hpp"
#include "ebb/model/time.hpp"

namespace ebb::io {

void set_log_level(Level level);
// To journald with its fields, or as a plain line where standard error is not the journal.
void log(std::string_view pool, const Event& event);
// Text that no log line or report may hold from now on.
void add_secret(const std::string& secret);
std::string without_secrets(std::string text);

// A fault that may last. It is logged when it begins, now and then, and when it ends.
class Fault {
 public:
  Fault(std::string pool, std::string event) : pool_(std::move(pool)), event_(std::move(event)) {}

  void raise(const std::string& message);
  void clear(std::string_view message);
  explicit operator bool() const { return since_ != never; }
  [[nodiscard]] const std::string& message() const { return message_; }

 private:
  std::string pool_;
  std::string event_;
  std::string message_;
  Instant since_ = never;
  Instant logged_at_ = long_ago;
};

}  // namespace ebb::io
