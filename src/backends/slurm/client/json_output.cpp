#include "json_output.hpp"

#include <algorithm>

#include "command_output.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::slurm {
namespace {

using io::at;
using io::Json;

// From 23.02, most numbers come as {"set", "infinite", "number"}.
std::optional<std::int64_t> number(const Json& object, const char* key) {
  const Json& value = at(object, {key});
  const Json& plain =
      at(value, {"set"}) == true && at(value, {"infinite"}) != true ? at(value, {"number"}) : value;
  if (!plain.is_number()) return std::nullopt;
  return static_cast<std::int64_t>(std::clamp(plain.get<double>(), 0.0, 1e12));
}

int count(const Json& object, const char* key, int least) {
  return static_cast<int>(std::clamp<std::int64_t>(number(object, key).value_or(0), least, 10'000'000));
}

// A list, or in older releases one text with commas.
Names texts(const Json& object, const char* key) {
  Names all;
  for (const auto& item : io::list_at(object, {key})) all.push_back(io::text_at(item, {}));
  const std::string text = io::text_at(object, {key});
  for (const auto part : split(text, ',')) all.emplace_back(part);
  std::erase(all, "");
  return all;
}

Names states(const Json& object, const char* key) {
  Names all = texts(object, key);
  for (auto& state : all) state = upper(state);
  if (all.empty()) throw Failure("slurmrestd's reply has a record without its {}", key);
  return all;
}

const Json& records(const Json& reply, const char* key) {
  const Json& list = at(reply, {key});
  if (!list.is_array()) throw Failure("slurmrestd's reply has no list of {}", key);
  // From 24.11, "nothing has changed" is a success with an empty list.
  for (const auto& warning : io::list_at(reply, {"warnings"})) {
    const std::string text = io::text_at(warning, {"description"});
    if (list.empty() && contains(lower(text), "change"))
      throw Failure("slurmrestd sent no {}: {}", key, excerpt(text));
  }
  return list;
}

Job job_of(const Json& record) {
  const auto text = [&](const char* key) { return io::text_at(record, {key}); };
  const auto id = [&](const char* key) {
    return number(record, key).value_or(0) > 0 ? std::to_string(*number(record, key)) : "";
  };
  Job job;
  job.id = id("job_id");
  if (job.id.empty()) throw Failure("slurmrestd's reply has a job without its id");
  const Names state = states(record, "job_state");
  job.state = state.front();
  for (const char* flag : {"CONFIGURING", "COMPLETING"}) {
    if (contains(state, flag) && (job.state == "RUNNING" || flag == std::string_view("COMPLETING")))
      job.state = flag;
  }
  job.reason = text("state_reason");
  job.partitions = texts(record, "partition");
  job.priority = number(record, "priority").value_or(0);
  if (number(record, "eligible_time").value_or(0) > 0) job.eligible_at = number(record, "eligible_time");
  job.dependency = text("dependency");
  job.constraint = text("features");
  job.name = text("name");
  job.nodes = text("nodes");
  job.array_id = id("array_job_id");
  job.array_tasks = text("array_task_string");
  if (job.array_tasks.empty() && !job.array_id.empty())
    job.array_tasks = std::to_string(count(record, "array_task_id", 0));
  if (const int most = count(record, "array_max_tasks", 0); most > 0 && !contains(job.array_tasks, "%"))
    job.array_tasks += fmt::format("%{}", most);
  job.heterogeneous_id = id("het_job_id");

  job.min_nodes = std::max(1, requested_nodes(text("tres_req_str")));
  job.tasks = count(record, "tasks", 1);
  job.cpus = count(record, "cpus", 1);
  job.is_batch = at(record, {"batch_flag"}) != false;
  job.may_requeue = at(record, {"requeue"}) != false;
  const Names sharing = texts(record, "shared");
  job.exclusive =
      contains(sharing, "none") || contains(sharing, "topo") || contains(texts(record, "exclusive"), "true");
  job.gres_per_node = read_gres(text("tres_per_node"));
  job.gres_per_node.merge(read_gres(text("tres_per_socket")));
  job.gres_per_task = read_gres(text("tres_per_task"));
  job.gres_per_job = read_gres(text("tres_per_job"));
  job.required_nodes = text("required_nodes");
  job.planned_nodes = text("scheduled_nodes");
  if (number(record, "start_time").value_or(0) > 0) job.started_at = number(record, "start_time");
  job.ends_at = number(record, "end_time");
  job.memory = memory_in(text(job.pending() ? "tres_req_str" : "tres_alloc_str"));
  job.user = text("user_name").empty() ? at(record, {"user_id"}).dump() : text("user_name");
  job.account = text("account");
  job.admin_comment = text("admin_comment");
  job.submitted_at = number(record, "submit_time").value_or(0);
  return job;
}

Node node_of(const Json& record) {
  const auto text = [&](const char* key) { return io::text_at(record, {key}); };
  const auto mebibytes = [&](const char* key) { return number(record, key).value_or(0) * mebibyte; };
  Node node;
  node.name = text("name");
  if (node.name.empty() || !number(record, "alloc_cpus"))
    throw Failure("slurmrestd's reply has a node without its name or CPUs");
  node.flags = states(record, "state");
  node.state = node.flags.front();
  node.flags.erase(node.flags.begin());
  for (const auto& flag : texts(record, "state_flags")) node.flags.push_back(upper(flag));
  const int cpus = count(record, record.contains("effective_cpus") ? "effective_cpus" : "cpus", 0);
  node.size = {cpus * one_core, mebibytes("real_memory") - mebibytes("specialized_memory"),
               read_gres(text("gres"))};
  node.used = {count(record, "alloc_cpus", 0) * one_core, mebibytes("alloc_memory"),
               read_gres(text("gres_used"))};
  node.weight = std::to_string(number(record, "weight").value_or(1));
  node.features = texts(record, "features");
  node.partitions = texts(record, "partitions");
  node.address = text("address");
  node.port = std::to_string(count(record, "port", 0));
  node.reason = text("reason");
  node.extra = text("extra");
  node.booted_at = std::min<std::int64_t>(number(record, "boot_time").value_or(0), 1LL << 32);
  return node;
}

}  // namespace

Json read_reply(std::string_view body) {
  Json reply = io::parse_json(body, "slurmrestd's reply");
  for (const auto& error : io::list_at(reply, {"errors"})) {
    throw Failure("slurmrestd reports: {}",
                  excerpt(io::text_at(error, {"description"}) + " " + io::text_at(error, {"error"})));
  }
  return reply;
}

std::vector<Job> jobs_in(const Json& reply) {
  std::vector<Job> jobs;
  for (const auto& record : records(reply, "jobs")) jobs.push_back(job_of(record));
  return jobs;
}

std::vector<Node> nodes_in(const Json& reply) {
  std::vector<Node> nodes;
  for (const auto& record : records(reply, "nodes")) nodes.push_back(node_of(record));
  return nodes;
}

Activity activity_in(const Json& diagnostics) {
  const Json& statistics = at(diagnostics, {"statistics"});
  if (!number(statistics, "jobs_submitted")) throw Failure("slurmrestd's reply has no job counters");
  Activity activity;
  activity.clock = number(statistics, "req_time").value_or(0);
  activity.of_queue = at(statistics, {"jobs_submitted"}).dump();
  for (const char* key : {"jobs_started", "jobs_completed", "jobs_canceled", "jobs_failed"})
    activity.of_nodes += " " + at(statistics, {key}).dump();
  for (const auto& kind : io::list_at(statistics, {"rpcs_by_message_type"}))
    note_messages(io::text_at(kind, {"message_type"}), at(kind, {"count"}).dump(), activity);
  return activity;
}

}  // namespace ebb::slurm
