#include "backends/users/notebook.hpp"

#include <cerrno>

#include "ebb/io/local_socket.hpp"

namespace ebb::users {
namespace {

// Enough for the state of some thousand workers.
constexpr std::size_t longest_reply = 2 << 20;

}  // namespace

io::Descriptor Notebook::dial() {
  if (has_ended_) return io::Descriptor();
  io::Descriptor socket = io::connect_local("@ebb-cluster-" + id_);
  // Anyone may take an address that has been given up.
  has_ended_ = socket ? io::peer_of(socket) != user_ : errno == ECONNREFUSED;
  if (!has_ended_) return socket;
  on_end_();
  return io::Descriptor();
}

bool Notebook::has_ended() {
  dial();
  return has_ended_;
}

io::Task<io::Json> Notebook::call(std::string op, io::Json arguments, Duration timeout) {
  const auto self = shared_from_this();
  const Instant deadline = io::now() + timeout;
  const io::Descriptor socket = dial();
  if (has_ended_) throw Failure("its cluster is closed");
  std::optional<std::string> line;
  if (socket) {
    arguments["op"] = op;
    co_await io::write_line(socket.get(), io::dump_json(arguments), deadline);
    line = co_await io::read_line(socket.get(), longest_reply, deadline);
  }
  if (!line) throw Silence("its user's Python process does not answer");
  io::Json reply = io::parse_json(*line, "the cluster's reply");
  if (const std::string error = io::text_at(reply, {"error"}); !error.empty())
    throw Failure("{}", excerpt(error, 400));
  co_return reply;
}

void WorkerCommand::read(policy::Section& scaler, const policy::Pool& pool) {
  if (pool.discovers && !scaler["command"])
    command = {"{python}",          "-m", "distributed.cli.dask_worker", "{scheduler}", "--no-dashboard",
               "--death-timeout=60"};
  else
    command = policy::read_command(scaler.require("command"), policy::worker_placeholders(),
                                   policy::RunsAs::worker);
}

}  // namespace ebb::users
