#include "backends/slurm/job_scaler.hpp"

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

struct WorkerJob {
  std::string id;
  std::string state;
  std::optional<Duration> time_left;
  std::optional<Duration> time_limit;
  std::string reason;
  std::string version;
  std::string last_lines;
  std::string name;
};

// A batch script is shell code, so each word is quoted. The worker's output also goes to a file of its
// user's, which ebb may be unable to read, so a job that fails puts its last lines into its own comment.
std::string script_for(const Names& arguments, const std::string& name, const std::string& comment) {
  Names quoted;
  for (const auto& argument : arguments)
    quoted.push_back("'" + boost::replace_all_copy(argument, "'", "'\\''") + "'");
  return fmt::format(R"sh(logs=$HOME/.ebb/logs
(umask 077 && mkdir -p "$logs") 2>/dev/null || logs=$(mktemp -d)
find "$logs" -name '*.log' -mtime +14 -delete
exec 3>&1
status=$({{ {{ {0} 2>&1 4>&-; echo $? >&4; }} | tee "$logs/{1}.log" >&3; }} 4>&1)
[ "$status" = 0 ] || scontrol update job="$SLURM_JOB_ID" \
  comment="{2} $(tail -n 3 "$logs/{1}.log" | tr -c '[:print:]' ' ' | tr -s '| ' ' ' | tail -c 300)"
exit "$status")sh",
                     join(quoted, " "), name, comment);
}

class SlurmJobScaler : public runtime::Scaler {
 public:
  SlurmJobScaler(JobRecipe recipe, runtime::Context context)
      : recipe_(std::move(recipe)), context_(std::move(context)), naming_(context_.owner, context_.pool) {
    runtime::guard_secrets(recipe_.env);
  }

  Task<std::vector<StartResult>> start(Batch batch) override {
    StartResult result{.name = batch.names[0], .costs = false};
    const std::shared_ptr<void> submitting(nullptr, [&](void*) { ++starts_; });
    try {
      co_await act(sbatch(batch), batch.names[0]);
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
    // Most users' clusters have no workers most of the time, and then cost Slurm nothing.
    if (recipe_.notebook && starts_when_empty_ == starts_ && io::now() > made_at_ + 1min) co_return listing;
    const std::uint64_t starts = starts_;
    for (const auto& job : co_await jobs("")) {
      Listed& entry = listing.emplace_back(Listed{job.name, job.version});
      entry.queued = job.state == "PENDING" || job.state == "CONFIGURING";
      entry.ended = slurm::has_ended(job.state);
      entry.failed = job.state == "FAILED" || job.state == "OUT_OF_MEMORY";
      if (entry.ended)
        entry.problem = fmt::format("its job {} ended as {}{}{}", job.id, job.state,
                                    job.last_lines.empty() ? "" : ": ", job.last_lines);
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
    if (listing.empty()) starts_when_empty_ = starts;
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
        if (can_act && recipe_.submitter == JobRecipe::Submitter::named_user)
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
    if (recipe_.submitter == JobRecipe::Submitter::daemon)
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
    io::Command made = command(
        {"sbatch", "--nodes=1", "--ntasks=1", "--no-requeue", "--output=/dev/null", "--propagate=NONE",
         fmt::format("--cpus-per-task={}", (shape.size.millicores + one_core - 1) / one_core)});
    Names& arguments = made.arguments;
    if (!recipe_.notebook) arguments.emplace_back("--chdir=/tmp");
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
                                                                   batch.names[0], shape),
                                             batch.names[0], "ebb:" + shape.version)});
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

  // A cluster cancels the jobs that it has submitted when it ends, which ebb may have no right to do.
  Task<> act_in_notebook(io::Command made, std::string new_job) const {
    const auto extracted = made.environment.extract("PATH");
    const auto in_full = [&](const char* program) {
      return io::find_program(program, {{"PATH", extracted ? extracted.mapped() : "/usr/bin"}}).string();
    };
    io::Json request{{"arguments", made.arguments}, {"environment", made.environment}};
    request["arguments"][0] = in_full(made.arguments[0].c_str());
    if (!new_job.empty())
      request["undo"] = Names{in_full("scancel"), "--user=" + recipe_.user, "--name=" + new_job};
    try {
      co_await recipe_.notebook->call("run", std::move(request), made.timeout);
      co_return;
    } catch (const Failure&) {
      if (!recipe_.notebook->has_ended() || !new_job.empty()) throw;
    }
    io::Command own{std::move(made.arguments), environment_for(recipe_.slurm)};
    co_await io::run(std::move(own));
  }

  Task<> act(io::Command made, std::string new_job = std::string()) const {
    if (recipe_.notebook) co_return co_await act_in_notebook(std::move(made), std::move(new_job));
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
      const auto version = fields[5].substr(0, fields[5].find(' '));
      found.push_back({std::string(fields[0]), std::string(fields[1]), read_span(fields[2]),
                       read_span(fields[3]), std::string(fields[4]), std::string(version.substr(4)),
                       excerpt(trim(fields[5].substr(version.size())), 300), std::string(fields[6])});
    }
    co_return found;
  }

  JobRecipe recipe_;
  runtime::Context context_;
  Naming naming_;
  Instant saw_jobs_at_ = long_ago;
  Instant made_at_ = io::now();  // a start from before may yet land
  std::uint64_t starts_ = 0;     // that have returned
  std::optional<std::uint64_t> starts_when_empty_;
};

}  // namespace

std::shared_ptr<runtime::Scaler> JobRecipe::make(const runtime::Context& context) const {
  return std::make_shared<SlurmJobScaler>(*this, context);
}

std::shared_ptr<policy::ScalerSettings> read_job_scaler(policy::Section& section, const policy::Pool& pool,
                                                        const std::vector<policy::Shape>& /*shapes*/) {
  auto recipe = std::make_shared<JobRecipe>();
  recipe->read(section, pool);
  recipe->options = section["options"].texts();
  recipe->env = policy::read_environment(section["env"]);
  recipe->user = section["user"].text().value_or("");
  if (section["user"]) policy::check_name(recipe->user, section["user"]);
  if (section["user"] && pool.discovers) section["user"].error("each cluster's jobs run as its own user");
  if (section["user"]) recipe->submitter = JobRecipe::Submitter::named_user;
  if (pool.discovers) recipe->submitter = JobRecipe::Submitter::clusters_user;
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
