// Workers as children of their user's own Python process.
#include "backends/process/recipe.hpp"

namespace ebb::process {
namespace {

class NotebookScaler : public runtime::Scaler {
 public:
  NotebookScaler(Recipe recipe, runtime::Context context)
      : recipe_(std::move(recipe)), context_(std::move(context)) {}

  io::Task<std::vector<StartResult>> start(runtime::Batch batch) override {
    const io::Command command = recipe_.command_for(context_, batch);
    io::Json worker{{"name", batch.names[0]},
                    {"version", batch.shape->version},
                    {"arguments", command.arguments},
                    {"environment", command.environment}};
    co_await call("spawn", std::move(worker));
    context_.changed();
    co_return runtime::same_result(batch.names, StartResult::Outcome::accepted);
  }

  io::Task<std::vector<StartResult>> resume_start(runtime::Batch batch) override {
    const std::vector<Listed> listing = co_await list();
    const bool exists = std::ranges::contains(listing, batch.names[0], &Listed::name);
    co_return runtime::same_result(batch.names,
                                   exists ? StartResult::Outcome::accepted : StartResult::Outcome::unknown);
  }

  io::Task<> stop(runtime::Batch batch) override {
    io::Json worker{{"name", batch.names[0]}};
    co_await call("kill", std::move(worker));
  }

  io::Task<std::vector<Listed>> list() override {
    const io::Json reply = co_await call("list", io::Json::object());
    std::vector<Listed> listing;
    for (const auto& worker : io::list_at(reply, {"workers"})) {
      Listed entry{excerpt(io::text_at(worker, {"name"}), 63), excerpt(io::text_at(worker, {"version"}), 63)};
      if (const io::Json& code = io::at(worker, {"code"}); code.is_number_integer()) {
        entry.ended = true;
        entry.failed = code != 0;
        entry.problem = "its process " + io::Exit{code, "", io::text_at(worker, {"errors"})}.describe();
      }
      listing.push_back(std::move(entry));
    }
    co_return listing;
  }

  io::Task<bool> has_ended(std::string /*omitted*/) override { co_return true; }
  io::Task<runtime::Findings> check(std::vector<runtime::Batch> /*samples*/) override {
    co_return runtime::Findings();
  }

 private:
  // Its workers end with a cluster.
  io::Task<io::Json> call(std::string op, io::Json arguments) const {
    try {
      co_return co_await recipe_.notebook->call(std::move(op), std::move(arguments));
    } catch (const Failure&) {
      if (!recipe_.notebook->has_ended()) throw;
    }
    co_return io::Json();
  }

  Recipe recipe_;
  runtime::Context context_;
};

}  // namespace

std::shared_ptr<runtime::Scaler> make_notebook_scaler(const Recipe& recipe, const runtime::Context& context) {
  return std::make_shared<NotebookScaler>(recipe, context);
}

}  // namespace ebb::process
