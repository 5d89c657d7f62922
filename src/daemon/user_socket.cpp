#include "daemon/user_socket.hpp"

#include <map>

#include <sys/stat.h>

#include "ebb/io/journal.hpp"
#include "ebb/io/local_socket.hpp"
#include "ebb/io/service.hpp"
#include "ebb/io/waiting.hpp"

namespace ebb::daemon {
namespace {

constexpr long most_connections_of_a_user = 32;
constexpr int most_connections = 512;
constexpr Duration time_to_speak = 5s;
constexpr Duration least_gap = 20ms;
// After a request that took long, its user waits this many times as long.
constexpr int pause_for_work = 4;

// Their requests are served one at a time.
struct Caller {
  io::Slots turn;
  std::optional<io::Account> account;
  Instant account_until = long_ago;
  Instant next_at = long_ago;
};

io::Task<io::Json> answer_in_turn(Caller* caller, unsigned id, std::string line, UserHandler handler) {
  const io::Slots::Slot turn = co_await caller->turn.wait();
  co_await io::sleep_until(caller->next_at);
  if (io::now() > caller->account_until) {
    caller->next_at = io::now() + least_gap;
    caller->account = co_await io::find_account(id);
    caller->account_until = io::now() + 10s;
  }
  const Instant began = io::now();
  const std::shared_ptr<void> charge(nullptr, [&](void*) {
    caller->next_at = io::now() + std::max(least_gap, pause_for_work * (io::now() - began));
  });
  co_return co_await handler(caller->account.value(), runtime::parse_user_request(line));
}

io::Task<> serve_user(io::Descriptor client, std::shared_ptr<Caller> caller, io::Slots::Slot /*room*/,
                      UserHandler handler) {
  io::Json reply;
  try {
    const auto line =
        co_await io::read_line(client.get(), runtime::longest_user_request, io::now() + time_to_speak);
    if (!line) co_return;
    reply = co_await answer_in_turn(caller.get(), io::peer_of(client).value(), *line, handler);
  } catch (const std::exception& error) {
    reply = {{"error", io::without_secrets(error.what())}, {"exit", 1}};
  }
  try {
    co_await io::write_line(client.get(), io::dump_json(reply), io::now() + time_to_speak);
  } catch (const Failure&) {
    co_return;  // a user's faults are not for the journal
  }
}

io::Task<> accept_users(io::Descriptor listener, UserHandler handler) {
  std::map<unsigned, std::shared_ptr<Caller>> callers;
  io::Slots rooms(most_connections);
  for (int accepted = 1;; ++accepted) {
    io::Slots::Slot room = co_await rooms.wait();
    co_await io::readable(listener.get(), never);
    io::Descriptor client = io::accept_local(listener);
    // Also when it is out of descriptors.
    if (!client || accepted % 16 == 0) co_await io::sleep_for(5ms);
    const auto id = io::peer_of(client);
    if (!id) continue;
    auto& caller = callers[*id];
    if (!caller) caller = std::make_shared<Caller>();
    if (caller.use_count() <= most_connections_of_a_user)
      io::spawn(serve_user(std::move(client), caller, std::move(room), handler));
  }
}

}  // namespace

std::filesystem::path socket_beside(const std::filesystem::path& state_dir) {
  return (absolute(state_dir) / "").lexically_normal().parent_path().concat(".sock");
}

void serve_users(const std::filesystem::path& state_dir, UserHandler handler) {
  const auto path = io::is_service() ? service_socket : socket_beside(state_dir);
  std::error_code none;
  if (is_socket(path, none)) remove(path, none);
  io::Descriptor listener = io::listen_local(path);
  io::checked(::chmod(path.c_str(), 0666), "cannot open up " + path.string());
  io::spawn(accept_users(std::move(listener), std::move(handler)));
}

}  // namespace ebb::daemon
