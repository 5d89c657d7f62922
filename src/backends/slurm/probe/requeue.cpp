#include "requeue.hpp"

#include <set>

#include "ebb/model/failure.hpp"

namespace ebb::slurm {
namespace {

constexpr Duration longest_completion = 5s;

// The plain id of an array's last task stands for the whole array, with its tasks that run.
std::string address_of(const Job& job) {
  if (!job.heterogeneous_id.empty()) return job.heterogeneous_id;
  return job.array_tasks.empty() ? job.id
                                 : fmt::format("{}_{}", job.array_id, split(job.array_tasks, '%').front());
}

Task<> update_job(std::shared_ptr<Controller> controller, std::string id, std::string setting) {
  Names arguments{"update", "job=" + id, std::move(setting)};
  co_await controller->scontrol(std::move(arguments));
}

Task<std::string> state_of(std::shared_ptr<Controller> controller, std::string id) {
  Names arguments{"--oneliner", "show", "job", std::move(id)};
  const std::string shown = co_await controller->scontrol(std::move(arguments));
  // The job's name comes earlier, and could hold the same words. Its priority is Slurm's own.
  const auto state = shown.find(" JobState=", shown.rfind(" Priority=", shown.find(" Requeue=")));
  co_return state == std::string::npos ? ""
                                       : std::string(words(std::string_view(shown).substr(state + 10)).at(0));
}

// One part of a heterogeneous job counts as running while another still waits for its nodes.
std::string own_address_of(const Job& job) { return job.heterogeneous_id.empty() ? address_of(job) : job.id; }

Task<> let_begin_again(std::shared_ptr<Controller> controller, Job job) {
  const std::string id = address_of(job);
  std::string state = co_await state_of(controller, own_address_of(job));
  if (state == "CONFIGURING") {
    Names arguments{"requeue", id};
    co_await controller->scontrol(std::move(arguments));
    state = "COMPLETING";
  }
  // Slurm puts off its start by minutes once it has left its nodes.
  for (const Instant deadline = io::now() + longest_completion;
       state == "COMPLETING" && io::now() < deadline;) {
    co_await io::sleep_for(50ms);
    state = co_await state_of(controller, id);
  }
  if (state != "PENDING") co_return;
  // A node that is up refuses a job in the second in which it was told to end it.
  const bool had_other_nodes = job.min_nodes > 1 || !job.heterogeneous_id.empty();
  const std::string start = had_other_nodes ? "starttime=now+2" : "starttime=now";
  co_await update_job(controller, id, start);
}

}  // namespace

Task<> send_back(std::shared_ptr<Controller> controller, std::vector<Job> jobs,
                 std::function<Task<>()> fail_nodes) {
  std::set<std::string> seen;
  std::erase_if(jobs, [&](const Job& job) { return !seen.insert(address_of(job)).second; });
  std::optional<Failure> first_failure;
  const auto attempt = [](Task<> step, std::optional<Failure>* failure) -> Task<> {
    try {
      co_await std::move(step);
    } catch (const Failure& error) {
      if (!*failure) *failure = error;
    }
  };
  for (const auto& job : jobs) {
    if (!job.may_requeue)
      co_await attempt(update_job(controller, address_of(job), "requeue=1"), &first_failure);
  }
  if (!first_failure && fail_nodes) co_await attempt(fail_nodes(), &first_failure);
  for (const auto& job : jobs) {
    co_await attempt(let_begin_again(controller, job), &first_failure);
    if (!job.may_requeue)
      co_await attempt(update_job(controller, address_of(job), "requeue=0"), &first_failure);
  }
  if (first_failure) throw *first_failure;
}

}  // namespace ebb::slurm
