// The keeper's own side. It is a process apart, so it blocks and uses no event loop.
#include <csignal>
#include <cstdio>

#include <boost/algorithm/hex.hpp>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ebb/io/keeper.hpp"
#include "ebb/io/local_socket.hpp"
#include "ebb/model/failure.hpp"
#include "keeper_protocol.hpp"

namespace ebb::io {
namespace {

// How long a result waits for a daemon.
constexpr Duration longest_wait = 1h;

std::string take(Environment& environment, const std::string& name) {
  auto entry = environment.extract(name);
  return entry ? entry.mapped() : "";
}

class Keeper {
 public:
  Keeper() : listener_(listen_local(keeper::address(command_.environment.at(keeper::id_tag)))) {
    Environment& environment = command_.environment;
    while (environment.contains(keeper::argument_prefix + std::to_string(command_.arguments.size()))) {
      command_.arguments.push_back(
          take(environment, keeper::argument_prefix + std::to_string(command_.arguments.size())));
    }
    command_.output_limit = keeper::output_limit;
    log_ = take(environment, keeper::log_variable);
    awaits_descendants_ = !take(environment, keeper::await_variable).empty();
  }

  void run() {
    start();
    for (;;) {
      const bool alone = reap();
      if (result_.empty() && child_->exited() && (alone || !awaits_descendants_)) finish(child_->exit());
      serve();
      if (alone && !result_.empty() && (!listener_ || now() > finished_at_ + longest_wait)) return;
      wait();
    }
  }

 private:
  struct Client {
    Descriptor socket;
    std::size_t sent = 0;
  };

  void start() {
    ::prctl(PR_SET_NAME, keeper_name.begin());
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t signals;
    sigfillset(&signals);  // it leaves after its command, never before
    ::sigprocmask(SIG_BLOCK, &signals, nullptr);
    signals_ = Descriptor(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
    try {
      child_.emplace(command_,
                     Descriptor(::open(log_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640)));
    } catch (const Failure& failure) {
      finish({.code = 127, .errors = failure.what()});
    }
  }

  // Returns whether no descendant is left.
  bool reap() {
    signalfd_siginfo signal{};
    while (::read(signals_.get(), &signal, sizeof signal) > 0) {
    }
    for (;;) {
      if (child_) child_->pump();
      siginfo_t ended{};
      if (::waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0) return true;
      if (ended.si_pid == 0) return false;
      if (child_->exited() || ended.si_pid != child_->id()) ::waitpid(ended.si_pid, nullptr, 0);
    }
  }

  void finish(const Exit& exit) {
    result_ = fmt::format("{} {} {}\n", exit.code, boost::algorithm::hex(exit.output),
                          boost::algorithm::hex(exit.errors));
    finished_at_ = now();
  }

  void serve() {
    while (Descriptor socket = accept_local(listener_)) {
      if (peer_is_us(socket)) clients_.push_back({std::move(socket)});
    }
    std::erase_if(clients_, [&](Client& client) {
      char byte = 0;
      const auto received = ::recv(client.socket.get(), &byte, 1, 0);
      if (received > 0) listener_ = Descriptor();
      if (received >= 0 || errno != EAGAIN) return true;
      if (client.sent == result_.size()) return false;
      const auto sent =
          ::send(client.socket.get(), &result_[client.sent], result_.size() - client.sent, MSG_NOSIGNAL);
      if (sent > 0) client.sent += static_cast<std::size_t>(sent);
      return false;
    });
  }

  void wait() {
    std::vector<pollfd> sources{{listener_.get(), POLLIN, 0}, {signals_.get(), POLLIN, 0}};
    if (child_) sources.push_back({child_->events(), POLLIN, 0});
    for (const auto& client : clients_) {
      const short events = client.sent < result_.size() ? POLLIN | POLLOUT : POLLIN;
      sources.push_back({client.socket.get(), events, 0});
    }
    ::poll(sources.data(), sources.size(), result_.empty() ? -1 : 60'000);
  }

  Command command_;
  Descriptor listener_;
  std::string log_;
  bool awaits_descendants_ = false;
  Descriptor signals_;
  std::optional<Child> child_;
  std::vector<Client> clients_;
  std::string result_;
  Instant finished_at_ = never;
};

}  // namespace

int run_keeper() {
  Keeper keeper;
  // The daemon waits for the first process, and so learns that the socket is open.
  if (checked(::fork(), "cannot fork") != 0) return 0;
  const Descriptor nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  ::dup2(nowhere.get(), STDOUT_FILENO);
  ::dup2(nowhere.get(), STDERR_FILENO);
  keeper.run();
  return 0;
}

}  // namespace ebb::io
