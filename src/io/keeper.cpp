#include "ebb/io/keeper.hpp"

#include <csignal>
#include <random>
#include <set>
#include <thread>

#include <boost/algorithm/hex.hpp>
#include <sys/socket.h>

#include "ebb/io/local_socket.hpp"
#include "ebb/io/waiting.hpp"
#include "ebb/model/failure.hpp"
#include "keeper_protocol.hpp"
#include "process_table.hpp"

namespace ebb::io {

Task<Kept> start_kept(Command command, KeepOptions options) {
  std::random_device random;
  Kept kept{fmt::format("{:08x}{:08x}{:08x}", random(), random(), random()), {}};
  find_program(command.arguments.at(0), command.environment);
  Environment& environment = command.environment;
  environment[keeper::id_tag] = kept.id;
  environment[keeper::log_variable] = options.log;
  environment[keeper::await_variable] = options.await_descendants ? "1" : "";
  for (std::size_t i = 0; i < command.arguments.size(); ++i) {
    environment[keeper::argument_prefix + std::to_string(i)] = command.arguments[i];
  }
  command.arguments.assign(1, std::string(keeper_name));
  command.program = "/proc/self/exe";  // still there after an upgrade has replaced the file
  command.timeout = 1min;
  // To load a keeper takes the processor, and a crowd of them would leave the loop none.
  static Slots loading(std::max(1, static_cast<int>(std::thread::hardware_concurrency())));
  const Slots::Slot turn = co_await loading.wait();
  co_await run_successfully(std::move(command));
  co_return kept;
}

Task<std::optional<Exit>> result_of(Kept kept, Instant deadline) {
  const Descriptor socket = connect_local(keeper::address(kept.id));
  if (!socket || !peer_is_us(socket)) throw Failure("the process that watched the command is gone");
  const auto line = co_await read_line(socket.get(), 4 * keeper::output_limit, deadline);
  if (!line) co_return std::nullopt;
  const auto fields = split(*line, ' ');
  co_return Exit{static_cast<int>(to_integer(fields.at(0)).value_or(1)),
                 boost::algorithm::unhex(std::string(fields.at(1))),
                 boost::algorithm::unhex(std::string(fields.at(2)))};
}

Task<> end_kept(Kept kept, Duration patience) {
  const Instant kill_at = now() + patience;
  release_kept(kept);
  std::set<pid_t> warned;
  for (;;) {
    const auto table = co_await read_process_table();
    const auto family = family_tagged(*table, keeper::id_tag, kept.id);
    if (family.empty()) co_return;
    if (now() > kill_at + 30s) throw Failure("process {} survives SIGKILL", family.front());
    for (const pid_t id : family) {
      if (now() >= kill_at)
        ::kill(id, SIGKILL);
      else if (warned.insert(id).second)
        ::kill(id, SIGTERM);
    }
    // Any of them may start others before it ends, so the table is read again.
    const Instant deadline = now() < kill_at ? kill_at : now() + 1s;
    for (const pid_t id : family) {
      if (const Descriptor process = watch_process(id)) co_await readable(process.get(), deadline);
    }
  }
}

void release_kept(const Kept& kept) {
  if (const Descriptor socket = connect_local(keeper::address(kept.id)))
    ::send(socket.get(), "!", 1, MSG_NOSIGNAL);
}

bool is_held(const Kept& kept) { return bool(connect_local(keeper::address(kept.id))); }

Task<std::vector<Kept>> find_kept(Environment tags) {
  const auto table = co_await read_process_table();
  std::vector<Kept> found;
  std::map<std::string_view, std::size_t> positions;
  for (const auto& process : *table) {
    const auto id = process.tags.find(keeper::id_tag);
    if (id == process.tags.end() || !std::ranges::includes(process.tags, tags)) continue;
    const auto [position, added] = positions.emplace(id->second, found.size());
    if (added)
      found.push_back({id->second, process.tags});
    else
      ++found[position->second].processes;
  }
  co_return found;
}

}  // namespace ebb::io
