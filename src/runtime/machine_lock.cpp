#include "machine_lock.hpp"

#include <filesystem>

#include "ebb/io/local_socket.hpp"
#include "ebb/io/service.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/text.hpp"

namespace ebb::runtime {
namespace {

// The holder accepts no connection, so the only thing that happens to one is its end.
io::Task<> await_release(std::shared_ptr<io::Descriptor> holder, std::function<void()> on_release) {
  co_await io::readable(holder->get(), never);
  holder.reset();
  on_release();
}

}  // namespace

MachineLock::MachineLock(const std::string& subject) : subject_(subject) {
  std::error_code unreadable;
  const auto network = std::filesystem::read_symlink("/proc/self/ns/net", unreadable);
  place_ = digest(join({io::machine_id(), io::host_name(), network, subject}, " "), 8);
}

std::string MachineLock::take(const std::function<void()>& on_release) {
  const std::string address = "@ebb-pool-" + digest(subject_, 12);
  auto holder = holder_.lock();
  if (!listener_ && !holder) {
    try {
      listener_ = io::listen_local(address);
    } catch (const Failure&) {
      holder = std::make_shared<io::Descriptor>(io::connect_local(address));
      // A stranger must not be able to halt the pool, so it is left to the lease.
      if (!*holder || !io::peer_may_be_a_daemon(*holder)) return {};
      holder_ = holder;
      io::spawn(await_release(holder, on_release));
    }
  }
  return holder ? fmt::format("{}:{}", io::host_name(), io::process_of_peer(*holder)) : "";
}

}  // namespace ebb::runtime
