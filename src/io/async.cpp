#include "ebb/io/async.hpp"

#include <thread>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "context.hpp"

namespace ebb::io {
namespace asio = boost::asio;
namespace {

void rethrow(const std::exception_ptr& error) {
  if (error) std::rethrow_exception(error);
}

Task<> handle_signals(std::unique_ptr<asio::signal_set> signals, std::function<void()> handler) {
  for (;;) {
    co_await signals->async_wait(asio::use_awaitable);
    handler();
  }
}

}  // namespace

asio::io_context& context() {
  // Never destroyed: coroutines still suspended at exit must not unwind into objects that are gone.
  static auto* const instance = new asio::io_context(1);
  return *instance;
}

Instant now() { return std::chrono::steady_clock::now(); }

Moment moment() { return {now(), std::chrono::system_clock::now()}; }

void spawn(Task<> task) { asio::co_spawn(context(), std::move(task), rethrow); }

void post(std::function<void()> function) { asio::post(context(), std::move(function)); }

void run_loop() {
  context().restart();
  context().run();
}

void stop_loop() { context().stop(); }

void run_to_end(Task<> task) {
  asio::co_spawn(context(), std::move(task), [](const std::exception_ptr& error) {
    stop_loop();
    rethrow(error);
  });
  run_loop();
}

void on_signal(int signal, std::function<void()> handler) {
  spawn(handle_signals(std::make_unique<asio::signal_set>(context(), signal), std::move(handler)));
}

Task<> sleep_until(Instant time) {
  asio::steady_timer timer(context(), time);
  co_await timer.async_wait(asio::use_awaitable);
}

Task<> all(std::vector<Task<>> tasks) {
  Signal ended;
  std::size_t running = tasks.size();
  std::exception_ptr first;
  for (auto& task : tasks) {
    asio::co_spawn(context(), std::move(task), [&](const std::exception_ptr& error) {
      if (!first) first = error;
      --running;
      ended.notify();
    });
  }
  while (running > 0) co_await ended.wait_until(never);
  rethrow(first);
}

Task<> on_another_thread(std::function<void()> work) {
  Signal done;
  std::exception_ptr error;
  std::thread([&] {
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    post([&done] { done.notify(); });
  }).detach();
  co_await done.wait_until(never);
  rethrow(error);
}

struct Signal::State {
  asio::steady_timer timer{context()};
  bool notified = false;
};

Signal::Signal() : state_(std::make_unique<State>()) {}
Signal::~Signal() = default;

void Signal::notify() {
  state_->notified = true;
  state_->timer.cancel();
}

Task<bool> Signal::wait_until(Instant deadline) {
  // Even a wait that is over yields, so that a loop around it cannot starve the others.
  state_->timer.expires_at(state_->notified ? Instant{} : deadline);
  boost::system::error_code cancelled;
  co_await state_->timer.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
  co_return std::exchange(state_->notified, false);
}

}  // namespace ebb::io
