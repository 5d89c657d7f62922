#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include <sys/types.h>

#include "ebb/io/descriptor.hpp"
#include "ebb/model/text.hpp"

namespace ebb::io {

using Environment = std::map<std::string, std::string>;

// Ours, without what systemd meant for the daemon alone.
Environment inherited_environment();

// Empty if it is not set.
std::string variable(const std::string& name);

struct Command {
  Names arguments;
  Environment environment = inherited_environment();
  std::filesystem::path directory{};
  Duration timeout = 30s;
  std::size_t output_limit = std::size_t{16} << 20;
  std::string program{};  // if it is not the first argument
  // Gets the output as it comes, and may erase what it has dealt with. It must not throw.
  std::function<void(std::string&)> take_output{};
};

struct Exit {
  int code = 0;  // or minus the signal that ended it
  std::string output{};
  std::string errors{};  // their last part
  Duration waited{};     // the time that it ran but did not compute

  // "exited with 1: no such image".
  [[nodiscard]] std::string describe() const;
};

// A process in a session of its own, with its output in pipes.
class Child {
 public:
  // Throws Failure. All output is copied to `log`, if that is open.
  explicit Child(const Command& command, Descriptor log = Descriptor());
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  // Kills its process group if it is still running.
  ~Child();

  // Readable whenever pump() has something to do.
  [[nodiscard]] int events() const { return events_.get(); }
  [[nodiscard]] pid_t id() const { return id_; }
  void pump();
  [[nodiscard]] bool exited() const { return !process_; }
  [[nodiscard]] bool overflowed() const { return exit_.output.size() > output_limit_; }
  [[nodiscard]] Exit& exit() { return exit_; }

 private:
  void read(Descriptor& pipe, std::string& text);

  pid_t id_ = 0;
  Instant began_ = now();
  std::size_t output_limit_;
  Descriptor log_;
  Descriptor events_;
  Descriptor process_;
  Descriptor output_;
  Descriptor errors_;
  Exit exit_;
};

// Readable once the process has ended. Empty if it is gone already.
Descriptor watch_process(pid_t id);
// Throws Failure if the command cannot run, overruns its time, or prints too much.
Task<Exit> run(Command command);
// Also throws if it does not exit with 0.
Task<Exit> run_successfully(Command command);
// Throws Failure if there is no such program to run.
std::filesystem::path find_program(const std::string& program, const Environment& environment);
// Replaces this process. Throws Failure if it cannot.
[[noreturn]] void become(const Command& command);

}  // namespace ebb::io
