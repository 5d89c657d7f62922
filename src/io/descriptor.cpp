#include "ebb/io/descriptor.hpp"

#include <cstring>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "context.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::io {
namespace {

using AsioDescriptor = boost::asio::posix::stream_descriptor;

Task<bool> wait(int descriptor, AsioDescriptor::wait_type direction, Instant deadline) {
  AsioDescriptor stream(context(), descriptor);  // lent, and handed back below
  const auto signal = std::make_shared<Signal>();
  stream.async_wait(direction, [signal](const boost::system::error_code&) { signal->notify(); });
  const bool ready = co_await signal->wait_until(deadline);
  stream.release();
  co_return ready;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

int checked(int result, std::string_view what) {
  if (result < 0) throw Failure("{}: {}", what, std::strerror(errno));
  return result;
}

Task<bool> readable(int descriptor, Instant deadline) {
  return wait(descriptor, AsioDescriptor::wait_read, deadline);
}

Task<bool> writable(int descriptor, Instant deadline) {
  return wait(descriptor, AsioDescriptor::wait_write, deadline);
}

}  // namespace ebb::io
