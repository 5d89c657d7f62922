#include "messages.hpp"

#include <boost/endian/conversion.hpp>

#include "ebb/io/msgpack.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::dask {
namespace {

constexpr std::uint64_t longest_message = std::uint64_t{32} << 20;

std::uint64_t take_length(std::string_view& bytes) {
  if (bytes.size() < length_size) throw Failure("its reply is cut short");
  const auto length = boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(bytes.data()));
  bytes.remove_prefix(length_size);
  return length;
}

// Dask leaves out a count that is zero.
double number_at(const io::Json& object, io::Path path) {
  const io::Json& value = io::at(object, path);
  return value.is_number() ? value.get<double>() : 0;
}

WorkerStatus read_status(const io::Json& worker) {
  const io::Json& name = io::at(worker, {"name"});
  const std::string status = io::text_at(worker, {"status"});
  if (name.is_null() || status.empty()) throw Failure("its list of workers is incomplete");
  const auto tasks = [&](const char* state) { return number_at(worker, {"metrics", "task_counts", state}); };
  return {.name = name.is_string() ? name.get<std::string>() : io::dump_json(name),
          .closed = status == "closing_gracefully",
          .has_nanny = io::at(worker, {"nanny"}).is_string(),
          .heard_at = number_at(worker, {"last_seen"}),
          .threads = number_at(worker, {"nthreads"}),
          .executing = tasks("executing"),
          .seceded = tasks("long-running"),
          .not_begun = tasks("ready") + tasks("constrained") + tasks("waiting"),
          .memory = number_at(worker, {"metrics", "memory"}),
          .memory_limit = number_at(worker, {"memory_limit"})};
}

}  // namespace

std::string frame_message(const io::Json& message) {
  std::string frame;
  io::Json::to_msgpack(message, frame);
  std::string bytes;
  // The length of all that follows, the number of frames, and the length of each.
  for (const std::uint64_t number : {2 * length_size + frame.size(), std::size_t{1}, frame.size()}) {
    const std::uint64_t little = boost::endian::native_to_little(number);
    bytes.append(reinterpret_cast<const char*>(&little), length_size);
  }
  return bytes + frame;
}

std::size_t read_length(std::string_view first_bytes) {
  const std::uint64_t length = take_length(first_bytes);
  if (length > longest_message) throw Failure("its reply is not Dask's, or larger than 32MiB");
  return length;
}

io::Json read_message(std::string_view bytes) {
  const std::uint64_t frames = take_length(bytes);
  if (frames == 0 || frames > bytes.size() / length_size) throw Failure("its reply is not Dask's");
  const std::uint64_t length = take_length(bytes);
  bytes.remove_prefix((frames - 1) * length_size);
  if (length > bytes.size()) throw Failure("its reply is cut short");
  return io::parse_msgpack(bytes.substr(0, length), "its reply");
}

Identity read_identity(const io::Json& reply) {
  const io::Json& workers = io::at(reply, {"workers"});
  if (io::at(reply, {"type"}) == "Worker" || !workers.is_object()) throw Failure("it is no Dask scheduler");
  if (number_at(reply, {"n_workers"}) > static_cast<double>(workers.size()))
    throw Failure("its list of workers is incomplete");
  Identity identity{io::text_at(reply, {"address"}), {}};
  for (const auto& [address, worker] : workers.items()) identity.workers[address] = read_status(worker);
  return identity;
}

std::set<std::string> read_addresses(const io::Json& reply) {
  if (!reply.is_structured()) throw Failure("its reply names no workers");
  std::set<std::string> addresses;
  for (const auto& [key, value] : reply.items()) {
    if (reply.is_array() && !value.is_string()) throw Failure("its reply names no workers");
    addresses.insert(reply.is_array() ? value.get<std::string>() : key);
  }
  return addresses;
}

std::int64_t read_clients_without_user(const io::Json& reply) {
  const io::Json& clients = io::at(reply, {"scheduler", "clients"});
  if (!clients.is_object()) throw Failure("its reply names no clients");
  std::int64_t count = 0;
  for (const auto& [name, client] : clients.items()) {
    for (const char* prefix : {"Client-worker-", "published-", "queue-", "variable-"}) {
      if (name.starts_with(prefix)) ++count;
    }
  }
  return count;
}

bool read_waits_for_cluster(const io::Json& reply) {
  for (const auto& frames : reply) {
    for (const auto& frame : frames) {
      const std::string text = io::text_at(frame, {});
      if (contains(text, "distributed/utils.py") && contains(text, ", in sync\n")) return true;
    }
  }
  return false;
}

// A shuffle takes in every worker when its first transfer runs, and ends when its barrier is released.
bool read_shuffling(const io::Json& reply) {
  if (!reply.is_object()) throw Failure("its reply holds no tasks");
  const auto has_begun = [](const io::Json& states) {
    return number_at(states, {"processing"}) + number_at(states, {"memory"}) > 0;
  };
  const io::Json& barriers = io::at(reply, {"shuffle-barrier"});
  bool transfers = false;
  for (const auto& [prefix, states] : reply.items())
    transfers = transfers || (contains(prefix, "transfer") && has_begun(states));
  return has_begun(barriers) || (transfers && number_at(barriers, {"waiting"}) > 0);
}

}  // namespace ebb::dask
