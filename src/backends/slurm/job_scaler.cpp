#include <algorithm>

#include <boost/algorithm/string/replace.hpp>
#include <unistd.h>

#include "backends/dask/arguments.hpp"
#include "backends/slurm/client/command_output.hpp"
#include "backends/slurm/client/controller.hpp"
#include "ebb/io/other_account.hpp"
#include "ebb/io/service.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"
#include "ebb/runtime/scaler.hpp"
#include "ebb/runtime/secrets.hpp"
#include "slurm.hpp"

namespace ebb::slurm {
namespace {

using io::Task;
using runtime::Batch;
using Outcome = StartResult::Outcome;

struct SlurmJobRecipe : runtime::ScalerRecipe {
  Names command;
  Names options;
  policy::Variables env;
  std::string user;
  std::optional<Duration> time_limit;
  std::optional<Duration> drain_before;
  CommandOptions slurm;

  [[nodiscard]] std::string version(const policy::Shape& shape) const override {
    return version_of(fmt::format("{}\n{}", join(command, "\n"), join(options, "\n")), env, shape);
  }
  [[nodiscard]] std::shared_ptr<runtime::Scaler> make(const runtime::Context& context) const override;
};

struct WorkerJob {
  std::string id;
  std::string state;
  std::optional<Duration> time_left;
  std::optional<Duration> time_limit;
  std::string reason;
  std::string version;
  std::string name;
};

// A batch script is shell code, so each word is quoted.
std::string script_for(const Names& arguments) {
  std::string script = "exec";
  for (const auto& argument : arguments)
    script += " '" + boost::replace_all_copy(argument, "'", "'\\''") + "'";
  return script;
}

class SlurmJobScaler : public runtime::Scaler {
 public:
  SlurmJobScaler(SlurmJobRecipe recipe, runtime::Context context)
      : recipe_(std::move(recipe)), context_(std::move(context)), naming_(context_.owner, context_.pool) {
    runtime::guard_secrets(recipe_.env);
  }

  Task<std::vector<StartResult>> start(Batch batch) override {
    StartResult result{.name = batch.names[0], .costs = false};
    try {
      co_await act(sbatch(batch));
      co_await cancel_if_hidden(batch.names[0]);
    } catch (const Failure& failure) {
      result.outcome = Outcome::failed;
      result.problem = failure.what();
    }
    context_.changed();
    co_return std::vector{result};
  }

  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    const auto found = co_await jobs(batch.names[0]);
    co_return runtime::same_result(batch.names, found.empty() ? Outcome::unknown : Outcome::accepted);
  }

  Task<> stop(Batch batch) override {
    Duration pause = 100ms;
    for (const Instant deadline = io::now() + 5min; io::now() < deadline;
         pause = std::min<Duration>(pause * 2, 5s)) {
      io::Command scancel = command({"scancel"});
      bool exists = false;
      for (const auto& job : co_await jobs(batch.names[0])) {
        exists = exists || !slurm::has_ended(job.state);
        if (!slurm::has_ended(job.state) && job.state != "COMPLETING") scancel.arguments.push_back(job.id);
      }
      if (!exists) co_return;
      if (scancel.arguments.size() > 1) co_await act(std::move(scancel));
      co_await io::sleep_for(pause);
    }
    throw Failure("its job is still completing");
  }

  Task<std::vector<Listed>> list() override {
    std::vector<Listed> listing;
    for (const auto& job : co_await jobs("")) {
      Listed& entry = listing.emplace_back(Listed{job.name, job.version});
      entry.queued = job.state == "PENDING" || job.state == "CONFIGURING";
      entry.ended = slurm::has_ended(job.state);
      entry.failed = job.state == "FAILED" || job.state == "OUT_OF_MEMORY";
      if (entry.ended) entry.problem = fmt::format("its job {} ended as {}", job.id, job.state);
      if (entry.queued)
        entry.remark = fmt::format("job {} waits in the queue ({})", job.id, excerpt(job.reason, 40));
      if (entry.queued || !job.time_left || !job.time_limit) continue;
      const Duration usual =
          std::min(*job.time_limit / 2, std::clamp<Duration>(*job.time_limit / 10, 1min, 15min));
      if (*job.time_left <= recipe_.drain_before.value_or(usual)) {
        entry.must_leave = "its job is near its time limit";
        entry.leave_by = io::now() + *job.time_left;
      }
    }
    co_return listing;
  }

  Task<runtime::Findings> check(std::vector<Batch> samples) override {
    const bool can_act = recipe_.user.empty() || ::geteuid() == 0;
    runtime::Findings findings;
    co_await jobs("");
    for (const auto& sample : samples) {
      io::Command trial = sbatch(sample);
      trial.arguments.insert(trial.arguments.begin() + 1, "--test-only");
      try {
        if (can_act)
          co_await act(std::move(trial));
        else
          co_await io::run_successfully(std::move(trial));
        findings.push_back({Level::info, "Slurm accepts a job of shape " + sample.shape->name});
      } catch (const Failure& failure) {
        // It says the same while every node is off.
        findings.push_back(
            {contains(failure.what(), "not available") ? Level::warning : Level::error, failure.what()});
      }
    }
    if (recipe_.user.empty())
      findings.push_back({Level::warning, "as a service, ebb needs a `user` to run the jobs under"});
    co_return findings;
  }

 private:
  // A job gets its submitter's environment, which under another user is not the daemon's.
  [[nodiscard]] io::Command command(Names arguments) const {
    io::Command made{std::move(arguments), environment_for(recipe_.slurm)};
    if (!recipe_.user.empty())
      std::erase_if(made.environment,
                    [](const auto& entry) { return entry.first != "PATH" && entry.first != "SLURM_CONF"; });
    return made;
  }

  [[nodiscard]] io::Command sbatch(const Batch& batch) const {
    const policy::Variables values = runtime::placeholders(context_, batch);
    const policy::Shape& shape = *batch.shape;
    io::Command made =
        command({"sbatch", "--nodes=1", "--ntasks=1", "--no-requeue", "--output=/dev/null", "--chdir=/tmp",
                 "--propagate=NONE",
                 fmt::format("--cpus-per-task={}", (shape.size.millicores + one_core - 1) / one_core)});
    Names& arguments = made.arguments;
    if (shape.size.memory > 0)
      arguments.push_back(fmt::format("--mem={}M", (shape.size.memory + mebibyte - 1) / mebibyte));
    if (shape.gpus > 0) arguments.push_back(fmt::format("--gres=gpu:{}", shape.gpus));
    if (!shape.features.empty()) arguments.push_back("--constraint=" + join(shape.features, "&"));
    if (recipe_.time_limit)
      arguments.push_back(
          fmt::format("--time={}", std::chrono::ceil<std::chrono::minutes>(*recipe_.time_limit).count()));
    // The last of an option wins: the policy's over the defaults, and what marks the job as ours over both.
    std::ranges::copy(policy::expand(recipe_.options, values), std::back_inserter(arguments));
    arguments.insert(arguments.end(),
                     {"--job-name=" + batch.names[0], "--comment=ebb:" + shape.version,
                      "--wrap=" + script_for(dask::fit_dask_worker(policy::expand(recipe_.command, values),
                                                                   batch.names[0], shape))});
    for (auto& [name, value] : runtime::environment(values, recipe_.env))
      made.environment[name] = std::move(value);
    return made;
  }

  // A job that squeue does not show could never be stopped.
  Task<> cancel_if_hidden(std::string name) {
    if (recipe_.user.empty() || io::now() < saw_jobs_at_ + 1min) co_return;
    const auto found = co_await jobs(name);
    if (!found.empty()) {
      saw_jobs_at_ = io::now();
      co_return;
    }
    io::Command scancel = command({"scancel", "--user=" + recipe_.user, "--name=" + name});
    co_await act(std::move(scancel));
    throw Failure(
        "squeue hides the jobs of {} from this account; with PrivateData=jobs, run ebb as SlurmUser or as an "
        "operator",
        recipe_.user);
  }

  Task<> act(io::Command made) const {
    if (!recipe_.user.empty()) co_return co_await io::run_as(recipe_.user, std::move(made));
    if (io::is_service()) throw Failure("as a service, ebb needs a `user` to run the jobs under");
    co_await io::run_successfully(std::move(made));
  }

  // Ours with this name, or all ours; also those that have just ended. Only the user's own jobs are asked
  // for, so nobody else can pose as a worker.
  Task<std::vector<WorkerJob>> jobs(std::string name) const {
    io::Command squeue{{"squeue", "--all", "--noheader", "--states=all", "--format=%A|%T|%L|%l|%r|%k|%j",
                        "--user=" + (recipe_.user.empty() ? std::to_string(::geteuid()) : recipe_.user)},
                       environment_for(recipe_.slurm)};
    if (!name.empty()) squeue.arguments.push_back("--name=" + name);
    const io::Exit exit = co_await io::run_successfully(std::move(squeue));
    std::vector<WorkerJob> found;
    for (const auto line : lines(exit.output)) {
      const auto fields = split(line, '|');
      if (fields.size() != 7 || !is_digits(fields[0]) || !fields[5].starts_with("ebb:") ||
          !naming_.owns(fields[6]))
        continue;
      found.push_back({std::string(fields[0]), std::string(fields[1]), read_span(fields[2]),
                       read_span(fields[3]), std::string(fields[4]), std::string(fields[5].substr(4)),
                       std::string(fields[6])});
    }
    co_return found;
  }

  SlurmJobRecipe recipe_;
  runtime::Context context_;
  Naming naming_;
  Instant saw_jobs_at_ = long_ago;
};

std::shared_ptr<runtime::Scaler> SlurmJobRecipe::make(const runtime::Context& context) const {
  return std::make_shared<SlurmJobScaler>(*this, context);
}

}  // namespace

std::shared_ptr<policy::ScalerSettings> read_job_scaler(policy::Section& section,
                                                        const policy::Pool& /*pool*/,
                                                        const std::vector<policy::Shape>& /*shapes*/) {
  auto recipe = std::make_shared<SlurmJobRecipe>();
  recipe->command =
      policy::read_command(section.require("command"), policy::worker_placeholders(), policy::RunsAs::worker);
  recipe->options = section["options"].texts();
  recipe->env = policy::read_environment(section["env"]);
  recipe->user = section["user"].text().value_or("");
  if (section["user"]) policy::check_name(recipe->user, section["user"]);
  recipe->time_limit = section["time_limit"].duration(1min);
  recipe->drain_before = section["drain_before"].duration(1s);
  if (recipe->time_limit && recipe->drain_before >= recipe->time_limit)
    section["drain_before"].error("must be shorter than time_limit");
  recipe->slurm.conf = section["conf"].path();
  recipe->list_every = section["list_every"].duration(100ms).value_or(5s);
  recipe->list_is_exact = true;
  recipe->runs_on = cluster_of(recipe->slurm);
  recipe->lists_past_workers = true;
  recipe->identity = fmt::format("slurm_job {} {}", recipe->user, recipe->slurm.conf.value_or("").string());
  return recipe;
}

}  // namespace ebb::slurm
