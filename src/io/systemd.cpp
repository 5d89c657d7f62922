// sd-bus blocks, so each call has a thread and a connection of its own.
#include "ebb/io/systemd.hpp"

#include <array>
#include <cstring>
#include <list>
#include <thread>

#include <systemd/sd-bus.h>

#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"

namespace ebb::io {
namespace {

constexpr const char* service = "org.freedesktop.systemd1";
constexpr const char* manager_path = "/org/freedesktop/systemd1";
constexpr const char* manager = "org.freedesktop.systemd1.Manager";

struct Release {
  void operator()(sd_bus* bus) const { sd_bus_flush_close_unref(bus); }
  void operator()(sd_bus_message* message) const { sd_bus_message_unref(message); }
};
using Message = std::unique_ptr<sd_bus_message, Release>;

int checked(int result) {
  if (result < 0) throw Failure("cannot talk to systemd: {}", std::strerror(-result));
  return result;
}

class Bus {
 public:
  Bus() {
    sd_bus* opened = nullptr;
    checked(sd_bus_open_system(&opened));
    bus_.reset(opened);
  }

  template <class... Arguments>
  Message call(const char* path, const char* interface, const char* method, const char* types,
               Arguments... arguments) {
    sd_bus_error error{};
    sd_bus_message* reply = nullptr;
    if (sd_bus_call_method(bus_.get(), service, path, interface, method, &error, &reply, types,
                           arguments...) >= 0)
      return Message(reply);
    const bool is_refused = sd_bus_error_has_names(&error, SD_BUS_ERROR_ACCESS_DENIED,
                                                   SD_BUS_ERROR_INTERACTIVE_AUTHORIZATION_REQUIRED) != 0;
    const std::string text = error.message != nullptr ? error.message : "no answer";
    sd_bus_error_free(&error);
    throw Failure("systemd refuses {}: {}{}", method, text,
                  is_refused ? " (is polkitd installed, with ebb's rule?)" : "");
  }

  template <class Value>
  Message read_property(const char* path, const char* interface, const char* name, const char* type,
                        Value* value) {
    Message reply = call(path, "org.freedesktop.DBus.Properties", "Get", "ss", interface, name);
    checked(sd_bus_message_read(reply.get(), "v", type, value));
    return reply;
  }

  void subscribe(const char* match) {
    checked(sd_bus_add_match(bus_.get(), nullptr, match, nullptr, nullptr));
  }

  // Null once the deadline has passed.
  Message next_signal(Instant deadline) {
    while (now() < deadline) {
      sd_bus_message* message = nullptr;
      const int progress = checked(sd_bus_process(bus_.get(), &message));
      if (message != nullptr) return Message(message);
      if (progress == 0)
        checked(sd_bus_wait(bus_.get(),
                            static_cast<std::uint64_t>(std::max<Duration>(0s, deadline - now()) / 1us)));
    }
    return nullptr;
  }

 private:
  std::unique_ptr<sd_bus, Release> bus_;
};

bool await_job(const char* method, const std::string& unit, Duration timeout) {
  const Instant deadline = now() + timeout;
  Bus bus;
  bus.subscribe("type='signal',sender='org.freedesktop.systemd1',member='JobRemoved'");
  const Message reply = bus.call(manager_path, manager, method, "ss", unit.c_str(), "replace");
  const char* ours = nullptr;
  checked(sd_bus_message_read(reply.get(), "o", &ours));
  while (const Message signal = bus.next_signal(deadline)) {
    if (sd_bus_message_is_signal(signal.get(), manager, "JobRemoved") <= 0) continue;
    const char* job = nullptr;
    const char* result = nullptr;
    checked(sd_bus_message_read(signal.get(), "uoss", nullptr, &job, nullptr, &result));
    if (std::string_view(job) == ours) return std::string_view(result) == "done";
  }
  throw Failure("systemd did not finish with {} within {}", unit, format_duration(timeout));
}

UnitState read_unit(Bus& bus, const std::string& unit) {
  char* encoded = nullptr;
  checked(sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit.c_str(), &encoded));
  const std::unique_ptr<char, decltype(&std::free)> path(encoded, std::free);
  const auto text_of = [&](const char* interface, const char* name) {
    const char* text = nullptr;
    const Message holder = bus.read_property(path.get(), interface, name, "s", &text);
    return std::string(text);
  };
  UnitState state{text_of("org.freedesktop.systemd1.Unit", "ActiveState")};
  if (state.activity != "failed") return state;
  state.result = text_of("org.freedesktop.systemd1.Service", "Result");
  bus.read_property(path.get(), "org.freedesktop.systemd1.Service", "ExecMainStatus", "i", &state.status);
  return state;
}

std::list<std::weak_ptr<std::function<void()>>>& listeners() {
  static std::list<std::weak_ptr<std::function<void()>>> all;
  return all;
}

void tell_listeners() {
  listeners().remove_if([](const auto& listener) { return listener.expired(); });
  for (const auto& listener : listeners()) (*listener.lock())();
}

[[noreturn]] void follow_units() {
  for (;; std::this_thread::sleep_for(5s)) {
    try {
      Bus bus;
      bus.subscribe(
          "type='signal',sender='org.freedesktop.systemd1',member='PropertiesChanged',arg0='org.freedesktop."
          "systemd1.Service'");
      bus.call(manager_path, manager, "Subscribe", "");
      while (const Message signal = bus.next_signal(never)) {
        const char* path = sd_bus_message_get_path(signal.get());
        if (path != nullptr && contains(path, "/unit/ebb_2dworker")) post(tell_listeners);
      }
    } catch (const Failure&) {
      continue;  // the routine lists say what is wrong
    }
  }
}

}  // namespace

Task<bool> run_unit_job(UnitJob job, std::string unit, Duration timeout) {
  static constexpr std::array methods{"StartUnit", "RestartUnit", "StopUnit"};
  bool is_done = false;
  const std::function<void()> run = [&] {
    is_done = await_job(methods.at(static_cast<std::size_t>(job)), unit, timeout);
  };
  co_await on_another_thread(run);
  co_return is_done;
}

Task<> reset_failed_unit(std::string unit) {
  const std::function<void()> reset = [&] {
    Bus().call(manager_path, manager, "ResetFailedUnit", "s", unit.c_str());
  };
  co_await on_another_thread(reset);
}

Task<std::vector<UnitState>> read_units(Names units) {
  std::vector<UnitState> states;
  const std::function<void()> read = [&] {
    Bus bus;
    for (const auto& unit : units) states.push_back(read_unit(bus, unit));
  };
  if (!units.empty()) co_await on_another_thread(read);
  co_return states;
}

std::shared_ptr<void> listen_to_workers(std::function<void()> listener) {
  static bool is_following = false;
  if (!std::exchange(is_following, true)) std::thread(follow_units).detach();
  auto held = std::make_shared<std::function<void()>>(std::move(listener));
  listeners().push_back(held);
  return held;
}

}  // namespace ebb::io
