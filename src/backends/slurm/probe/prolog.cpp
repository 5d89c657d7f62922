#include "prolog.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include "backends/slurm/slurm.hpp"
#include "ebb/io/local_socket.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/hostlist.hpp"

namespace ebb::slurm {
namespace {

// Each Slurm pool on the machine listens on the first of these addresses that is free. They are abstract, so
// that the prolog needs no policy, and no right to ebb's files.
constexpr int addresses = 32;
std::string address(int number) { return fmt::format("@ebb-slurm-prolog-{}", number); }

// Each is a process on the controller. The jobs beyond them begin on Slurm's own timer.
constexpr std::size_t most_waiters = 200;
constexpr std::size_t longest_line = std::size_t{1} << 20;
constexpr Duration longest_wait = 24h;
constexpr Duration longest_blindness = 1min;
constexpr Duration restart_time = 3s;

void let_go(const io::Descriptor& socket) { ::send(socket.get(), "\n", 1, MSG_NOSIGNAL); }

// Returns whether it answered, and did not just go away.
io::Task<bool> ask(io::Descriptor socket, std::string nodes) {
  try {
    co_await io::write_line(socket.get(), std::move(nodes), io::now() + 10s);
    co_await io::read_line(socket.get(), longest_line, io::now() + longest_wait);
    co_return true;
  } catch (const Failure&) {
    co_return false;
  }
}

}  // namespace

io::Task<> run_prolog() {
  const char* hostlist = std::getenv("SLURM_JOB_NODELIST");
  if (hostlist == nullptr) co_return;
  constexpr int most_restarts = 10;
  bool all_answered = false;
  for (int round = 0; round <= most_restarts && !all_answered; ++round) {
    if (round > 0) co_await io::sleep_for(restart_time);
    all_answered = true;
    for (int number = 0; number < addresses; ++number) {
      io::Descriptor socket = io::connect_local(address(number));
      if (!socket || !io::peer_may_be_a_daemon(socket)) continue;
      const bool answered = co_await ask(std::move(socket), hostlist);
      all_answered = all_answered && answered;
    }
  }
}

std::shared_ptr<PrologServer> PrologServer::open(std::function<void()> ask_for_read) {
  auto server = std::make_shared<PrologServer>();
  server->ask_for_read_ = std::move(ask_for_read);
  for (int number = 0; number < addresses && !server->listener_; ++number) {
    if (io::connect_local(address(number))) continue;
    try {
      server->listener_ = io::listen_local(address(number));
    } catch (const Failure&) {
      continue;  // another daemon was quicker
    }
    io::spawn(server->accept_all(server));
  }
  return server;
}

void PrologServer::close() {
  closed_ = true;
  waiters_.clear();
  if (listener_) ::shutdown(listener_.get(), SHUT_RDWR);
}

io::Task<> PrologServer::accept_all(std::shared_ptr<PrologServer> self) {
  const int listener = listener_.get();
  while (!closed_) {
    co_await io::readable(listener, never);
    while (io::Descriptor socket = io::accept_local(listener_)) {
      const auto peer = io::peer_of(socket);
      if (peer == 0U || peer == slurm_user_ || peer == ::geteuid())
        io::spawn(greet(self, std::move(socket)));
      else
        let_go(socket);
    }
    if (errno != EAGAIN && !closed_) co_await io::sleep_for(100ms);  // out of descriptors
  }
}

io::Task<> PrologServer::greet(std::shared_ptr<PrologServer> /*self*/, io::Descriptor socket) {
  Names nodes;
  try {
    const auto line = co_await io::read_line(socket.get(), longest_line, io::now() + 10s);
    nodes = expand_hostlist(line.value_or(""));
  } catch (const Failure&) {
    nodes.clear();
  }
  if (closed_) co_return;
  const bool must_wait = !nodes.empty() && (!read_at_ || any_is(nodes, Readiness::not_up));
  if (must_wait) ask_for_read_();
  if (must_wait && waiters_.size() < most_waiters)
    waiters_.push_back({std::move(socket), std::move(nodes), io::now()});
  else
    let_go(socket);
}

bool PrologServer::any_is(const Names& nodes, Readiness least) const {
  return std::ranges::any_of(nodes, [&](const std::string& name) {
    const auto found = nodes_.find(name);
    return found != nodes_.end() && found->second >= least;
  });
}

void PrologServer::read_failed() {
  read_at_ = read_at_.value_or(long_ago);
  if (io::now() < *read_at_ + longest_blindness) return;
  nodes_.clear();
  for (const auto& waiter : std::exchange(waiters_, {})) let_go(waiter.socket);
}

void PrologServer::update(const Observation& observation, Instant began, unsigned slurm_user) {
  read_at_ = began;
  slurm_user_ = slurm_user;
  nodes_.clear();
  for (const auto& member : observation.members) {
    if (observation.kinds[*member.kind].shape.empty() || (member.joined && !member.starting)) continue;
    nodes_[member.name] = member.busy ? Readiness::awaited : Readiness::not_up;
  }
  // A node that is not up and has no job has lost this one.
  waiters_.remove_if([&](const Waiter& waiter) {
    const bool goes = waiter.since <= began && !any_is(waiter.nodes, Readiness::awaited);
    if (goes) let_go(waiter.socket);
    return goes;
  });
}

}  // namespace ebb::slurm
