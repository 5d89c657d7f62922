#include "ebb/io/child.hpp"

#include <array>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"

namespace ebb::io {
namespace {

constexpr std::size_t errors_kept = 4096;

// Strings as the null-terminated array that exec takes.
class Pointers {
 public:
  explicit Pointers(Names strings) : strings_(std::move(strings)) {}
  explicit Pointers(const Environment& environment) {
    for (const auto& [name, value] : environment) strings_.push_back(fmt::format("{}={}", name, value));
  }

  char* const* get() {
    pointers_.clear();
    for (auto& string : strings_) pointers_.push_back(string.data());
    pointers_.push_back(nullptr);
    return pointers_.data();
  }

 private:
  Names strings_;
  std::vector<char*> pointers_;
};

std::filesystem::path program_of(const Command& command) {
  return find_program(command.program.empty() ? command.arguments.at(0) : command.program,
                      command.environment);
}

// Returns the end to write to.
Descriptor open_pipe(Descriptor& reader) {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "cannot open a pipe");
  reader = Descriptor(ends[0]);
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return Descriptor(ends[1]);
}

pid_t spawn_process(const Command& command, const Descriptor& output, const Descriptor& errors) {
  const auto program = program_of(command);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  if (!command.directory.empty()) posix_spawn_file_actions_addchdir_np(&files, command.directory.c_str());

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  pid_t id = 0;
  const int error = posix_spawn(&id, program.c_str(), &files, &attributes, Pointers(command.arguments).get(),
                                Pointers(command.environment).get());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw Failure("cannot run {}: {}", program.string(), std::strerror(error));
  return id;
}

Duration duration_of(const timeval& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
}

Task<> reap(std::unique_ptr<Child> child) {
  for (child->pump(); !child->exited(); child->pump()) co_await readable(child->events(), never);
}

}  // namespace

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

Environment inherited_environment() {
  static const Names private_to_us{"NOTIFY_SOCKET",    "WATCHDOG_PID",  "WATCHDOG_USEC", "JOURNAL_STREAM",
                                   "SYSTEMD_EXEC_PID", "INVOCATION_ID", "MAINPID"};
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    const auto name = text.substr(0, text.find('='));
    if (name != text && !contains(private_to_us, name))
      environment.emplace(name, text.substr(name.size() + 1));
  }
  return environment;
}

std::filesystem::path find_program(const std::string& program, const Environment& environment) {
  if (contains(program, "/")) {
    checked(::access(program.c_str(), X_OK), "cannot run " + program);
    return program;
  }
  const auto path = environment.find("PATH");
  for (const auto directory :
       split(path == environment.end() ? "/usr/bin:/bin" : path->second.c_str(), ':')) {
    const auto candidate = std::filesystem::path(directory) / program;
    if (::access(candidate.c_str(), X_OK) == 0 && !is_directory(candidate)) return absolute(candidate);
  }
  throw Failure("cannot run {}: it is not on PATH", excerpt(program));
}

Descriptor watch_process(pid_t id) { return Descriptor(static_cast<int>(::syscall(SYS_pidfd_open, id, 0))); }

std::string Exit::describe() const {
  const std::string how =
      code < 0 ? fmt::format("was ended by signal {}", -code) : fmt::format("exited with {}", code);
  const std::string why = last_line(errors);
  return why.empty() ? how : fmt::format("{}: {}", how, why);
}

Child::Child(const Command& command, Descriptor log)
    : output_limit_(command.output_limit),
      log_(std::move(log)),
      events_(checked(::epoll_create1(EPOLL_CLOEXEC), "cannot watch a process")) {
  id_ = spawn_process(command, open_pipe(output_), open_pipe(errors_));
  // Closing the pipes' other ends has just freed descriptors, so this does not run out of them.
  process_ = watch_process(id_);
  checked(process_.get(), "cannot watch a process");
  for (const Descriptor* source : {&process_, &output_, &errors_}) {
    epoll_event event{.events = EPOLLIN, .data = {}};
    ::epoll_ctl(events_.get(), EPOLL_CTL_ADD, source->get(), &event);
  }
}

Child::~Child() {
  if (!exited()) ::kill(-id_, SIGKILL);
}

void Child::pump() {
  int status = 0;
  rusage usage{};
  if (process_ && ::wait4(id_, &status, WNOHANG, &usage) == id_) {
    process_ = Descriptor();
    exit_.code = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    exit_.waited =
        std::max<Duration>(0s, now() - began_ - duration_of(usage.ru_utime) - duration_of(usage.ru_stime));
  }
  read(output_, exit_.output);
  read(errors_, exit_.errors);
  if (overflowed()) exit_.output.resize(output_limit_ + 1);
  if (exit_.errors.size() > errors_kept) exit_.errors.erase(0, exit_.errors.size() - errors_kept);
}

void Child::read(Descriptor& pipe, std::string& text) {
  std::array<char, 65536> block;
  // As much as the largest pipe holds, so that an endless writer cannot keep us here.
  for (int blocks = 0; pipe && blocks < 16; ++blocks) {
    const auto size = ::read(pipe.get(), block.data(), block.size());
    if (size == 0) pipe = Descriptor();
    if (size <= 0) return;
    text.append(block.data(), static_cast<std::size_t>(size));
    if (log_) std::ignore = ::write(log_.get(), block.data(), static_cast<std::size_t>(size));
  }
}

Task<Exit> run(Command command) {
  const Instant deadline = now() + command.timeout;
  // The caller of posix_spawn stands still until the program is loaded, which a busy machine can put off.
  std::unique_ptr<Child> child;
  const std::function<void()> start = [&] { child = std::make_unique<Child>(command); };
  co_await on_another_thread(start);
  while (!child->exited() && !child->overflowed() && now() < deadline) {
    co_await readable(child->events(), deadline);
    child->pump();
    if (command.take_output) command.take_output(child->exit().output);
  }
  const bool overflowed = child->overflowed();
  if (child->exited() && !overflowed) co_return std::move(child->exit());

  if (!child->exited()) ::kill(-child->id(), SIGKILL);
  spawn(reap(std::move(child)));
  if (overflowed) {
    throw Failure("{} printed more than {}", command.arguments[0],
                  format_size(static_cast<std::int64_t>(command.output_limit)));
  }
  throw Failure("{} did not finish within {}", command.arguments[0], format_duration(command.timeout));
}

Task<Exit> run_successfully(Command command) {
  const std::string program = command.arguments.at(0);
  Exit exit = co_await run(std::move(command));
  if (exit.code == 0) co_return exit;
  if (trim(exit.errors).empty()) exit.errors = exit.output;
  throw Failure("{} {}", program, exit.describe());
}

void become(const Command& command) {
  ::execve(program_of(command).c_str(), Pointers(command.arguments).get(),
           Pointers(command.environment).get());
  throw Failure("cannot run {}: {}", command.arguments.at(0), std::strerror(errno));
}

}  // namespace ebb::io
