#pragma once

#include "ebb/io/async.hpp"
#include "ebb/model/failure.hpp"
#include "messages.hpp"

namespace ebb::dask {

using io::Task;

// What is said to workers, through their scheduler.
enum class Order : std::uint8_t {
  reopen,          // take tasks again
  begin_assigned,  // begin the tasks that were given before the close, as far as threads are free
  show_stacks,     // of the running tasks
  stay_away,       // to their nannies, which might start a removed worker again
};

// The site has turned a call off, with Dask's `blocked-handlers`.
class Blocked : public Failure {
 public:
  using Failure::Failure;
};

// A scheduler's own calls, made on its port or through ebb's plugin. One at a time; each throws if it fails.
class Control {
 public:
  virtual ~Control() = default;

  virtual Task<io::Json> call(std::string op, io::Json arguments, Duration timeout) = 0;
  // Returns their answers, by address.
  virtual Task<io::Json> tell(Order order, Names addresses) = 0;
  // Lets no worker join under these names. Only the plugin can.
  virtual Task<> bar(Names /*names*/) { co_return; }
};

}  // namespace ebb::dask
