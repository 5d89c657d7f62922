#include "backends/users/probe.hpp"

#include "backends/dask/probe.hpp"

namespace ebb::users {
namespace {

using io::Task;

// Of ebb's own, so that long replies come seldom.
constexpr Duration time_for_a_byte = 50ns;

Task<io::Response> relay(std::shared_ptr<Notebook> notebook, io::Request request) {
  const Instant began = io::now();
  io::Json arguments{{"target", request.target}, {"body", request.body}};
  const io::Json reply = co_await notebook->call("route", std::move(arguments), request.timeout);
  io::Response response{reply.contains("body") ? 200 : 404, {}, io::text_at(reply, {"body"})};
  response.waited = io::now() - began + time_for_a_byte * response.body.size();
  // The answer to a long poll is not paced, and so must be short.
  if (contains(request.target, "change?") && reply.size() + response.body.size() > 100)
    throw Failure("its reply is too long");
  co_return response;
}

class NotebookProbe : public runtime::Probe {
 public:
  NotebookProbe(std::shared_ptr<Notebook> notebook, std::shared_ptr<runtime::Probe> dask)
      : notebook_(std::move(notebook)), dask_(std::move(dask)) {}

  // The plugin tells of each change.
  Task<bool> changed() override { co_return false; }

  Task<Observation> observe(runtime::Question question) override {
    Observation observation = co_await unless_ended(dask_->observe(std::move(question)));
    observation.drain = Drain::removes_and_bars;
    pacer() = dask_->pacer();
    co_return observation;
  }

  Task<DrainRefusals> drain(Names workers) override { return unless_ended(dask_->drain(std::move(workers))); }
  Task<> admit(std::vector<runtime::Admission> workers) override {
    return unless_ended(dask_->admit(std::move(workers)));
  }
  Task<runtime::Findings> check() override { return dask_->check(); }
  Task<std::string> read_lease() override { return dask_->read_lease(); }
  Task<> write_lease(std::string text) override { return dask_->write_lease(std::move(text)); }
  [[nodiscard]] Duration read_every() const override { return dask_->read_every(); }

 private:
  template <class Result>
  Task<Result> unless_ended(Task<Result> call) {
    try {
      co_return co_await std::move(call);
    } catch (const Failure&) {
      if (!notebook_->has_ended()) throw;
    }
    co_return Result();
  }

  std::shared_ptr<Notebook> notebook_;
  std::shared_ptr<runtime::Probe> dask_;
};

}  // namespace

std::shared_ptr<runtime::Probe> NotebookProbeRecipe::make(const runtime::Context& context,
                                                          std::shared_ptr<const policy::Pool> pool) const {
  dask::Connection connection{std::bind_front(relay, notebook), "", std::nullopt, timeout};
  connection.port_routes = [](const std::string& /*reported*/) { return std::vector<dask::PortRoute>(); };
  return std::make_shared<NotebookProbe>(notebook,
                                         dask::make_probe(std::move(connection), context, std::move(pool)));
}

}  // namespace ebb::users
