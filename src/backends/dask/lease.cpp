#include "lease.hpp"

namespace ebb::dask {

Task<std::string> MetadataLease::read() {
  io::Json arguments{{"default", ""}};
  const io::Json text = co_await call("get_metadata", std::move(arguments));
  co_return io::text_at(text, {});
}

Task<> MetadataLease::write(std::string text) {
  io::Json arguments{{"value", text}};
  co_await call("set_metadata", std::move(arguments));
}

Task<io::Json> MetadataLease::call(std::string op, io::Json arguments) {
  arguments["keys"] = io::Json::array({key_});
  std::shared_ptr<Control> control = std::exchange(control_, nullptr);
  std::optional<State> told;
  if (!control) told = co_await scheduler_.plugin_state();
  if (told && told->plugin_drains) {
    try {
      control = scheduler_.plugin_control();
      io::Json reply = co_await control->call(op, arguments, timeout_);
      control_ = std::move(control);
      co_return reply;
    } catch (const Silence&) {
      throw;
    } catch (const Failure&) {
      control.reset();  // the plugin may be of a release without these calls
    }
  }
  if (!control) {
    const WorkersPage page = co_await scheduler_.workers();
    control = co_await port_.open(page.scheduler_address);
  }
  if (!control) throw Failure("{}", port_.problem());
  io::Json reply = co_await control->call(std::move(op), std::move(arguments), timeout_);
  control_ = std::move(control);
  co_return reply;
}

}  // namespace ebb::dask
