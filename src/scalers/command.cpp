#include "ebb/scalers/command.hpp"

#include <algorithm>

#include "ebb/io/journal.hpp"
#include "ebb/io/keeper.hpp"
#include "ebb/io/service.hpp"
#include "ebb/model/hostlist.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"
#include "ebb/scalers/secrets.hpp"

namespace ebb::scalers {
namespace {

using io::Task;
using pool::Batch;
using Outcome = StartResult::Outcome;

constexpr int exit_no_capacity = 75;
constexpr int exit_throttled = 76;
constexpr std::size_t largest_batch = 1000;  // a host list must fit into one argument
constexpr Duration patience = 2s;            // between SIGTERM and SIGKILL

struct CommandRecipe : pool::ScalerRecipe {
  Names start;
  Names stop;
  Names list;
  Names ready;
  policy::Variables env;
  policy::SecretFiles secrets;
  Duration stop_timeout = 5min;
  Duration list_timeout = 30s;

  [[nodiscard]] std::shared_ptr<pool::Scaler> make(const pool::Context& context) const override;
};

// A start or stop that is running, or whose result nobody has taken.
struct Call {
  io::Kept kept;
  bool is_start;
  Names names;
  Instant deadline;

  [[nodiscard]] bool concerns(const Names& workers) const {
    return std::ranges::any_of(names, [&](const std::string& name) { return contains(workers, name); });
  }
};

bool is_address(std::string_view text) {
  return !text.empty() && text.size() < 256 &&
         std::ranges::all_of(
             text,
             [](unsigned char letter) {
               return std::isalnum(letter) != 0 || letter == '.' || letter == ':' || letter == '-' ||
                      letter == '_';
             });
}

// Secrets are masked before the output is shortened, which could cut one in two.
std::string describe(io::Exit exit) {
  exit.errors = io::without_secrets(std::move(exit.errors));
  return exit.describe();
}

std::string quote(std::string_view line) {
  return "'" + excerpt(io::without_secrets(std::string(line))) + "'";
}

std::vector<StartResult> interpret(const Names& names, const io::Exit& exit) {
  if (exit.code != 0) {
    const std::string how = "the start command " + describe(exit);
    if (exit.code == exit_no_capacity)
      return pool::same_result(names, Outcome::no_capacity, "no capacity (" + how + ")");
    if (exit.code == exit_throttled)
      return pool::same_result(names, Outcome::throttled, "throttled (" + how + ")");
    return pool::same_result(names, Outcome::failed, how);
  }
  auto results = pool::same_result(names, Outcome::accepted);
  for (const auto line : lines(exit.output)) {
    const auto fields = words(line);
    const auto result = std::ranges::find(results, fields.front(), &StartResult::name);
    if (fields.size() < 2 || result == results.end()) continue;
    if (fields[1] == "failed")
      *result = {result->name, Outcome::failed, "the start command printed " + quote(line)};
    if (!fields[1].starts_with("address=")) continue;
    result->address = fields[1].substr(fields[1].find('=') + 1);
    if (!is_address(result->address)) {
      *result = {result->name, Outcome::failed, "the start command printed a bad address: " + quote(line)};
    }
  }
  return results;
}

// A node's name is used again, and a provider goes on listing the machines that had it before. So `ended` is
// news of such a name only if there is one more such line than when its machine was last listed.
class ListReader {
 public:
  explicit ListReader(Naming naming) : naming_(std::move(naming)) {}

  std::vector<Listed> read(std::string_view output) {
    std::map<std::string, Lines> by_name;
    for (const auto line : lines(without_bom(output))) {
      const auto fields = words(line);
      if (fields.empty()) continue;
      Lines& its = by_name[std::string(fields.front())];
      ++(fields.size() > 1 && lower(fields[1]) == "ended" ? its.ended : its.alive);
    }
    std::erase_if(predecessors_, [&](const auto& entry) { return !by_name.contains(entry.first); });
    std::vector<Listed> listing;
    for (const auto& [name, its] : by_name) {
      if (its.alive > 0) {
        predecessors_[name] = its.ended;
        listing.push_back({name});
      } else if (naming_.is_used_once(name) ||
                 (predecessors_.contains(name) && its.ended > predecessors_[name])) {
        listing.push_back({.name = name, .ended = true, .problem = "its scaler lists it as ended"});
      }
    }
    return listing;
  }

 private:
  struct Lines {
    int alive = 0;
    int ended = 0;
  };

  Naming naming_;
  std::map<std::string, int> predecessors_;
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

pool::Findings exposed_secrets(const policy::SecretFiles& secrets) {
  using std::filesystem::perms;
  pool::Findings findings;
  for (const auto& [name, file] : secrets) {
    if ((status(file).permissions() & perms::others_read) == perms::none) continue;
    findings.push_back(
        {Level::warning, fmt::format("any user may read {0}; run: chmod o-r {0}", file.string())});
  }
  return findings;
}

class CommandScaler : public pool::Scaler {
 public:
  CommandScaler(CommandRecipe recipe, pool::Context context)
      : recipe_(std::move(recipe)),
        context_(std::move(context)),
        list_reader_(Naming(context_.owner, context_.pool)) {
    guard_secrets(io::inherited_environment());
    guard_secrets(recipe_.env);
    guard_secrets(recipe_.secrets);
  }

  Task<std::vector<StartResult>> start(Batch batch) override {
    const io::Kept kept = co_await call("start", recipe_.start, batch, batch.shape->scale_up.boot_timeout);
    // The fleet times it out: ending it may end a worker, so that must wait for a drain.
    const auto exit = co_await io::result_of(kept, never);
    co_return co_await await_readiness(batch, take(kept, batch.names, exit.value()));
  }

  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    auto results = pool::same_result(batch.names, Outcome::unknown);
    std::vector<Task<>> waits;
    for (const auto& earlier : calls()) {
      if (earlier.is_start && earlier.concerns(batch.names)) waits.push_back(collect(earlier, &results));
    }
    co_await io::all(std::move(waits));
    co_return co_await await_readiness(batch, std::move(results));
  }

  Task<> stop(Batch batch) override {
    for (const auto& name : batch.names) checks_.erase(name);
    for (const auto& earlier : calls()) {
      if (earlier.concerns(batch.names)) co_await conclude(earlier, batch.names);
    }
    const io::Kept kept = co_await call("stop", recipe_.stop, batch, recipe_.stop_timeout);
    const auto exit = co_await io::result_of(kept, io::now() + recipe_.stop_timeout);
    if (!exit) {
      co_await io::end_kept(kept, patience);
      throw Failure("the stop command did not finish within {}", format_duration(recipe_.stop_timeout));
    }
    io::release_kept(kept);
    if (exit->code != 0) throw Failure("the stop command {}", describe(*exit));
  }

  Task<std::vector<Listed>> list() override {
    // A machine whose start or stop an earlier daemon left running exists, whatever the list says.
    std::map<std::string, Listed> listed;
    if (!has_listed_) {
      for (const auto& earlier : calls()) {
        for (const auto& name : earlier.names) listed[name] = {.name = name, .stopping = !earlier.is_start};
      }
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
    std::vector<Listed> listing = list_reader_.read(exit.output);
    std::erase_if(listing, [&](const Listed& entry) { return listed.contains(entry.name); });
    for (auto& [name, entry] : listed) {
      entry.provisional = true;
      listing.push_back(std::move(entry));
    }
    co_return listing;
  }

  Task<pool::Findings> check(std::vector<Batch> /*samples*/) override {
    for (const Names* arguments : {&recipe_.start, &recipe_.stop, &recipe_.ready}) {
      if (!arguments->empty()) io::find_program(arguments->front(), command_for(*arguments, {}).environment);
    }
    std::string text = "the start and stop commands exist";
    if (!recipe_.list.empty()) {
      const auto listing = co_await list();
      text += ", and the list command prints " + counted(std::ssize(listing), "name");
    }
    pool::Findings findings = exposed_secrets(recipe_.secrets);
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
    io::Command command{.arguments = policy::expand(arguments, values), .directory = context_.policy_dir};
    for (auto& [name, value] : pool::environment(values, recipe_.env))
      command.environment[name] = std::move(value);
    for (const auto& [name, file] : recipe_.secrets) command.environment[name] = read_secret(file);
    if (io::is_service()) {
      // Only now is it known which program `env` and the placeholders lead to.
      Names located = command.arguments;
      located[0] = io::find_program(located[0], command.environment);
      policy::check_writers(located, command.directory, policy::RunsAs::daemon);
    }
    return command;
  }

  Task<io::Kept> call(const std::string& verb, const Names& arguments, const Batch& batch, Duration limit) {
    io::Command command = command_for(arguments, pool::placeholders(context_, batch));
    command.environment["EBB_VERB"] = verb;
    command.environment["EBB_DEADLINE"] = std::to_string((io::now() + limit).time_since_epoch().count());
    return io::start_kept(std::move(command), {});
  }

  Task<std::vector<StartResult>> await_readiness(Batch batch, std::vector<StartResult> results) {
    std::vector<Task<>> checks;
    for (auto& result : results) {
      batch.names = {result.name};
      if (!recipe_.ready.empty() && result.outcome == Outcome::accepted)
        checks.push_back(check_until_ready(batch, &result));
    }
    co_await io::all(std::move(checks));
    co_return results;
  }

  // It gives up just before the fleet would, so that the journal has the check's own words.
  Task<> check_until_ready(Batch batch, StartResult* result) {
    const Duration limit = batch.shape->scale_up.boot_timeout;
    const Instant deadline =
        std::min(batch.requested_at, io::now()) + limit - std::min<Duration>(limit / 10, 2s);
    const std::uint64_t check = checks_[result->name] = ++checks_begun_;
    io::Command command = command_for(recipe_.ready, pool::placeholders(context_, batch));
    command.environment["EBB_ADDRESS"] = result->address;
    const auto goes_on = [&] { return checks_.contains(result->name) && checks_[result->name] == check; };
    std::string problem = "had no time to run";
    for (Duration pause = 100ms; goes_on() && io::now() < deadline;
         pause = std::min<Duration>(2 * pause, 5s)) {
      command.timeout = deadline - io::now();
      try {
        const io::Exit exit = co_await io::run(command);
        problem = exit.code == 0 ? "" : describe(exit);
      } catch (const Failure& failure) {
        problem = fmt::format("failed: {}", failure.what());
      }
      if (problem.empty()) break;
      co_await io::sleep_until(std::min(io::now() + pause, deadline));
    }
    if (goes_on()) checks_.erase(result->name);
    if (!problem.empty()) *result = {result->name, Outcome::failed, "the ready command " + problem};
  }

  [[nodiscard]] std::vector<Call> calls() const {
    std::vector<Call> found;
    for (const std::string verb : {"start", "stop"}) {
      for (auto& kept :
           io::find_kept({{"EBB_OWNER", context_.owner}, {"EBB_POOL", context_.pool}, {"EBB_VERB", verb}})) {
        if (!io::is_held(kept)) continue;
        Names names = expand_hostlist(kept.tags["EBB_HOSTLIST"]);
        const Instant deadline{Duration(to_integer(kept.tags["EBB_DEADLINE"]).value_or(0))};
        found.push_back({std::move(kept), verb == "start", std::move(names), deadline});
      }
    }
    return found;
  }

  // What a failed start left running is kept hold of, for its stop to end.
  static std::vector<StartResult> take(const io::Kept& kept, const Names& names, const io::Exit& exit) {
    if (exit.code == 0) io::release_kept(kept);
    return interpret(names, exit);
  }

  static Task<> collect(Call earlier, std::vector<StartResult>* results) {
    const auto exit = co_await io::result_of(earlier.kept, never);
    for (auto& result : take(earlier.kept, earlier.names, exit.value())) {
      const auto asked = std::ranges::find(*results, result.name, &StartResult::name);
      if (asked != results->end()) *asked = std::move(result);
    }
  }

  // Sees to it that an earlier call can do nothing more to workers that are about to be stopped.
  static Task<> conclude(Call earlier, Names stopping) {
    const bool serves_others = std::ranges::any_of(
        earlier.names, [&](const std::string& name) { return !contains(stopping, name); });
    const Instant brief = io::now() + 100ms;
    const Instant until = earlier.is_start && !serves_others ? brief : std::max(brief, earlier.deadline);
    const auto exit = co_await outcome_of(earlier.kept, until);
    if (exit && (exit->code == 0 || serves_others)) {
      io::release_kept(earlier.kept);
    } else {
      co_await io::end_kept(earlier.kept, patience);
    }
  }

  CommandRecipe recipe_;
  pool::Context context_;
  ListReader list_reader_;
  bool has_listed_ = false;
  std::map<std::string, std::uint64_t> checks_;  // of readiness, by worker; a stop calls one off
  std::uint64_t checks_begun_ = 0;
};

std::shared_ptr<pool::Scaler> CommandRecipe::make(const pool::Context& context) const {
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

}  // namespace

std::shared_ptr<policy::ScalerSettings> read_command_scaler(policy::Section& section,
                                                            const policy::Pool& /*pool*/,
                                                            const std::vector<policy::Shape>& shapes) {
  auto recipe = std::make_shared<CommandRecipe>();
  recipe->identity = "command";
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
  if (section["list"]) return recipe;

  recipe->list_every.reset();
  if (std::ranges::any_of(shapes, [](const policy::Shape& shape) { return shape.nodes.empty(); })) {
    section.field().error(
        "'list' is required unless every shape has `nodes`: without it, a machine could leak");
  }
  return recipe;
}

}  // namespace ebb::scalers
