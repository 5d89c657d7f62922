#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>  // Boost 1.81's awaitable.hpp forgets it
#include <vector>

#include <boost/asio/awaitable.hpp>

#include "ebb/model/time.hpp"

// The one event loop of the process.
//
// GCC may skip the destructor in `auto [a, b] = co_await ...` (its bug 124584). Name the result first.
namespace ebb::io {

template <class Result = void>
using Task = boost::asio::awaitable<Result>;

Instant now();
Moment moment();

// Runs the task alongside the caller. An exception that escapes it is a bug, and ends run_loop().
void spawn(Task<> task);
// Calls the function from the loop, soon. Any thread may.
void post(std::function<void()> function);
void run_loop();
void stop_loop();
// Runs the loop until the task has ended.
void run_to_end(Task<> task);
void on_signal(int signal, std::function<void()> handler);

Task<> sleep_until(Instant time);
inline Task<> sleep_for(Duration duration) { return sleep_until(now() + duration); }
// Runs the tasks at once, and throws the first exception after all have ended.
Task<> all(std::vector<Task<>> tasks);

// For work that would hold up the loop. It must touch nothing that the loop does meanwhile.
Task<> on_another_thread(std::function<void()> work);

// Wakes one waiting coroutine. A notification that nobody waits for is kept for the next wait.
class Signal {
 public:
  Signal();
  Signal(const Signal&) = delete;
  Signal& operator=(const Signal&) = delete;
  ~Signal();

  void notify();
  // Returns whether it was notified.
  Task<bool> wait_until(Instant deadline);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ebb::io
