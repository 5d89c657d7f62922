#include "ebb/runtime/scaler.hpp"

#include <algorithm>

#include "command.hpp"
#include "ebb/io/service.hpp"
#include "ebb/model/units.hpp"
#include "ebb/runtime/secrets.hpp"
#include "kept_calls.hpp"
#include "output.hpp"

namespace ebb::command {
namespace {

using runtime::Batch;
using Outcome = StartResult::Outcome;

constexpr std::size_t largest_batch = 1000;  // a host list must fit into one argument

struct CommandRecipe : runtime::ScalerRecipe {
  Names start;
  Names stop;
  Names list;
  Names ready;
  std::filesystem::path directory;
  policy::Variables env;
  policy::SecretFiles secrets;
  Duration stop_timeout = 5min;
  Duration list_timeout = 30s;

  [[nodiscard]] std::shared_ptr<runtime::Scaler> make(const runtime::Context& context) const override;
};

// Nothing if the call has not ended by the deadline. One whose keeper was released counts as having
// succeeded.
Task<std::optional<io::Exit>> outcome_of(io::Kept kept, Instant deadline) {
  try {
    co_return co_await io::result_of(std::move(kept), deadline);
  } catch (const Failure&) {
    co_return io::Exit{};
  }
}

runtime::Findings exposed_secrets(const policy::SecretFiles& secrets) {
  using std::filesystem::perms;
  runtime::Findings findings;
  for (const auto& [name, file] : secrets) {
    if ((status(file).permissions() & perms::others_read) == perms::none) continue;
    findings.push_back(
        {Level::warning, fmt::format("any user may read {0}; run: chmod o-r {0}", file.string())});
  }
  return findings;
}

class CommandScaler : public runtime::Scaler {
 public:
  CommandScaler(CommandRecipe recipe, runtime::Context context)
      : recipe_(std::move(recipe)),
        context_(std::move(context)),
        list_reader_(Naming(context_.owner, context_.pool)) {
    runtime::guard_secrets(io::inherited_environment());
    runtime::guard_secrets(recipe_.env);
    runtime::guard_secrets(recipe_.secrets);
  }

  Task<std::vector<StartResult>> start(Batch batch) override {
    const KeptCall call = co_await calls_->start(command_for(recipe_.start, batch), true, batch.names,
                                                 batch.shape->scale_up.boot_timeout);
    auto results = runtime::same_result(batch.names, Outcome::unknown);
    co_await collect(call, &results);
    co_return results;
  }

  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    auto results = runtime::same_result(batch.names, Outcome::unknown);
    const std::vector<KeptCall> earlier = co_await calls_->find(batch.names);
    std::vector<Task<>> waits;
    for (const auto& call : earlier) {
      if (call.is_start) waits.push_back(collect(call, &results));
    }
    co_await io::all(std::move(waits));
    co_return results;
  }

  // Sees to it that no earlier call can do anything more to the workers.
  Task<> abandon_start(Names workers) override {
    const std::vector<KeptCall> earlier = co_await calls_->find(workers);
    std::ranges::sort(workers);
    for (const auto& call : earlier) {
      const bool serves_others = !std::ranges::includes(workers, call.names);
      const Instant brief = io::now() + 100ms;
      const Instant until = call.is_start && !serves_others ? brief : std::max(brief, call.deadline);
      const auto exit = co_await outcome_of(call.kept, until);
      if (exit && (exit->code == 0 || serves_others))
        calls_->release(call);
      else
        co_await calls_->end(call);
    }
  }

  Task<std::string> check_ready(Batch batch, std::string address, Duration timeout) override {
    io::Command command = command_for(recipe_.ready, batch);
    command.environment["EBB_ADDRESS"] = address;
    command.timeout = timeout;
    try {
      const io::Exit exit = co_await io::run(std::move(command));
      co_return exit.code == 0 ? "" : "the ready command " + describe(exit);
    } catch (const Failure& failure) {
      throw Failure("the ready command failed: {}", failure.what());
    }
  }

  Task<> stop(Batch batch) override {
    co_await abandon_start(batch.names);
    const KeptCall call =
        co_await calls_->start(command_for(recipe_.stop, batch), false, batch.names, recipe_.stop_timeout);
    const auto exit = co_await io::result_of(call.kept, call.deadline);
    if (!exit) {
      co_await calls_->end(call);
      throw Failure("the stop command did not finish within {}", format_duration(recipe_.stop_timeout));
    }
    calls_->release(call);
    if (exit->code != 0) throw Failure("the stop command {}", describe(*exit));
  }

  Task<std::vector<Listed>> list() override {
    // A machine whose start or stop an earlier daemon left running exists, whatever the list says.
    std::vector<KeptCall> earlier;
    if (!has_listed_) earlier = co_await calls_->find(Names());
    std::map<std::string, Listed> listed;
    for (const auto& call : earlier) {
      for (const auto& name : call.names) listed[name] = {.name = name, .stopping = !call.is_start};
    }
    const policy::Variables values{{"owner", context_.owner}, {"pool", context_.pool}};
    io::Command command = command_for(recipe_.list, values);
    command.timeout = recipe_.list_timeout;
    io::Exit exit = co_await io::run(std::move(command));
    if (exit.code != 0) {
      if (trim(exit.errors).empty()) exit.errors = exit.output;
      throw Failure("{} {}", recipe_.list.front(), describe(std::move(exit)));
    }
    has_listed_ = true;
    std::vector<Listed> listing = list_reader_.read(exit.output, io::moment());
    std::erase_if(listing, [&](const Listed& entry) { return listed.contains(entry.name); });
    for (auto& [name, entry] : listed) {
      entry.provisional = true;
      listing.push_back(std::move(entry));
    }
    co_return listing;
  }

  Task<runtime::Findings> check(std::vector<Batch> /*samples*/) override {
    for (const Names* arguments : {&recipe_.start, &recipe_.stop, &recipe_.ready}) {
      if (!arguments->empty())
        io::find_program(arguments->front(), command_for(*arguments, policy::Variables()).environment);
    }
    std::string text = "the start and stop commands exist";
    if (!recipe_.list.empty()) {
      const auto listing = co_await list();
      text += ", and the list command prints " + counted(std::ssize(listing), "name");
    }
    runtime::Findings findings = exposed_secrets(recipe_.secrets);
    findings.push_back({Level::info, text});
    co_return findings;
  }

  [[nodiscard]] std::size_t batch_size(Verb verb) const override {
    if (verb == Verb::resume_start) return policy::mentions(recipe_.start, "hostlist") ? unbounded : 1;
    return policy::mentions(verb == Verb::stop ? recipe_.stop : recipe_.start, "hostlist") ? largest_batch
                                                                                           : 1;
  }

 private:
  [[nodiscard]] io::Command command_for(const Names& arguments, const policy::Variables& values) const {
    io::Command command{.arguments = policy::expand(arguments, values), .directory = recipe_.directory};
    for (auto& [name, value] : runtime::environment(values, recipe_.env))
      command.environment[name] = std::move(value);
    for (const auto& [name, file] : recipe_.secrets) command.environment[name] = runtime::read_secret(file);
    if (io::is_service()) {
      // Only now is it known which program `env` and the placeholders lead to.
      Names located = command.arguments;
      located[0] = io::find_program(located[0], command.environment);
      policy::check_writers(located, command.directory, policy::RunsAs::daemon);
    }
    return command;
  }

  [[nodiscard]] io::Command command_for(const Names& arguments, const Batch& batch) const {
    return command_for(arguments, runtime::placeholders(context_, batch));
  }

  // The engine times a start out: to end it may end a worker, so that must wait for a drain.
  Task<> collect(KeptCall call, std::vector<StartResult>* results) {
    const auto exit = co_await io::result_of(call.kept, never);
    // What a failed start left running is kept hold of, for its stop to end.
    if (exit.value().code == 0) calls_->release(call);
    const auto told = read_start(call.names, *exit);
    for (auto& result : *results) {
      const auto found = std::ranges::lower_bound(told, result.name, {}, &StartResult::name);
      if (found != told.end() && found->name == result.name) result = *found;
    }
  }

  CommandRecipe recipe_;
  runtime::Context context_;
  ListReader list_reader_;
  bool has_listed_ = false;
  std::shared_ptr<KeptCalls> calls_ = KeptCalls::of(context_);
};

std::shared_ptr<runtime::Scaler> CommandRecipe::make(const runtime::Context& context) const {
  return std::make_shared<CommandScaler>(*this, context);
}

Names read_worker_command(const policy::Field& field) {
  Names placeholders = policy::worker_placeholders();
  placeholders.emplace_back("hostlist");
  Names arguments = policy::read_command(field, placeholders);
  if (policy::mentions(arguments, "hostlist") && policy::mentions(arguments, "name")) {
    field.error("{hostlist} gets a whole batch in one call, so {name} has no value beside it");
  }
  return arguments;
}

// Of all that decides where a machine is looked for and stopped.
std::string identity_of(const CommandRecipe& recipe) {
  Names parts{recipe.directory, join(recipe.stop, "\n"), join(recipe.list, "\n")};
  for (const auto& [name, value] : recipe.env) parts.insert(parts.end(), {name, value});
  for (const auto& [name, file] : recipe.secrets) parts.insert(parts.end(), {name, file});
  return "command " + digest(join(parts, "\n\n"), 12);
}

std::shared_ptr<policy::ScalerSettings> read_scaler(policy::Section& section, const policy::Pool& /*pool*/,
                                                    const std::vector<policy::Shape>& shapes) {
  auto recipe = std::make_shared<CommandRecipe>();
  recipe->directory = section.field().source().directory();
  recipe->lists_past_workers = true;
  recipe->start = read_worker_command(section.require("start"));
  recipe->stop = read_worker_command(section.require("stop"));
  recipe->list = policy::read_command(section["list"], {"owner", "pool"});
  recipe->ready = policy::read_command(section["ready"], policy::worker_placeholders());
  recipe->checks_readiness = !recipe->ready.empty();
  recipe->env = policy::read_environment(section["env"], &recipe->secrets);
  recipe->stop_timeout = section["stop_timeout"].duration(100ms).value_or(recipe->stop_timeout);
  recipe->list_timeout = section["list_timeout"].duration(100ms).value_or(recipe->list_timeout);
  recipe->list_every = section["list_every"].duration(100ms).value_or(30s);
  recipe->at_once = section["at_once"].integer(1, 10'000).value_or(recipe->at_once);
  recipe->identity = identity_of(*recipe);
  if (section["list"]) return recipe;

  recipe->list_every.reset();
  if (std::ranges::any_of(shapes, [](const policy::Shape& shape) { return shape.nodes.empty(); })) {
    section.field().error(
        "'list' is required unless every shape has `nodes`: without it, a machine could leak");
  }
  return recipe;
}

}  // namespace

void add_to(backends::Registry& registry) { registry.schema.scalers["command"] = read_scaler; }

}  // namespace ebb::command
