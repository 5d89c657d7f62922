#pragma once

#include <string>
#include <string_view>

#include "ebb/model/fault.hpp"

namespace ebb::io {

void set_log_level(Level level);
// To journald with its fields, or as a plain line where standard error is not the journal.
void log(std::string_view pool, const LogLine& line);
// Text that no log line or report may hold from now on.
void add_secret(const std::string& secret);
std::string without_secrets(std::string text);

// A fault that logs its own lines.
class LoggedFault {
 public:
  LoggedFault(std::string pool, std::string event) : pool_(std::move(pool)), fault_(std::move(event)) {}

  void raise(const std::string& message);
  void clear(std::string_view message);
  explicit operator bool() const { return bool(fault_); }
  [[nodiscard]] const std::string& message() const { return fault_.message(); }

 private:
  std::string pool_;
  Fault fault_;
};

}  // namespace ebb::io
