#include "backends/slurm/client/json_output.hpp"
#include "backends/slurm/probe/check.hpp"
#include "backends/slurm/probe/snapshot.hpp"
#include "check.hpp"

namespace ebb::test {
namespace {

// A pool of one node, which is off.
struct Site {
  Observation observe(const std::vector<slurm::Job>& jobs = {}) {
    snapshot.nodes = {node};
    snapshot.now.wall = WallTime{1h};
    snapshot.queue = slurm::Queue({"main"}, snapshot.now);
    for (const auto& job : jobs) snapshot.queue.add(job);
    snapshot.queue.close();
    return slurm::observe(snapshot, pool, {"head", "work", machines}, "ebb-closed-work");
  }
  Member member(std::string state, Names flags, std::string reason = "") {
    node.state = std::move(state);
    node.flags = std::move(flags);
    node.reason = std::move(reason);
    return observe().members.at(0);
  }
  std::string findings(slurm::Record settings) {
    snapshot.configuration.settings = std::move(settings);
    std::string text;
    for (const auto& finding : slurm::check_configuration(snapshot, pool, machines, {"n1"}))
      text += finding.text + "\n";
    return text;
  }

  slurm::Node node = slurm::nodes_in(io::Json::parse(R"({"nodes": [{"name": "n1", "state": "idle",
      "state_flags": ["POWERED_DOWN"], "cpus": 2, "alloc_cpus": 0, "real_memory": 4096, "partitions": ["main"]}]})"))
                         .at(0);
  slurm::PoolNodes pool{
      "head",
      parse_policy("pools: {work: {probe: {type: slurm}, scaler: {type: command, start: [x], stop: [x]}, "
                   "max: 1, shapes: {small: {nodes: n1}}}}")
          .pools.at(0)};
  slurm::Operator machines = slurm::Operator::ebb;
  slurm::Snapshot snapshot;
};

slurm::Job waiting_for(const std::string& reason) {
  slurm::Job job;
  job.id = "1";
  job.state = "PENDING";
  job.reason = reason;
  job.partitions = {"main"};
  job.priority = 1;
  job.eligible_at = 1;
  return job;
}

}  // namespace

TEST_CASE("slurmrestd's old and new spellings read the same, and an error is never an empty queue") {
  const char* old_job =
      R"({"jobs": [{"job_id": 7, "job_state": "PENDING", "cpus": 4, "shared": "none", "memory_per_cpu": 512,
      "memory_per_node": null, "eligible_time": 5, "tres_per_node": "gres:gpu:1", "name": ")"
      "\xff"
      R"("}], "errors": []})";
  const char* new_job =
      R"({"jobs": [{"job_id": 7, "job_state": ["PENDING"], "cpus": {"set": true, "number": 4}, "shared": ["none"],
      "memory_per_cpu": {"set": true, "infinite": false, "number": 512}, "memory_per_node": {"set": false, "number": 9},
      "eligible_time": {"set": true, "number": 5}, "tres_per_node": "gres/gpu:1"}]})";
  for (const char* reply : {old_job, new_job}) {
    const auto job = slurm::jobs_in(slurm::read_reply(reply)).at(0);
    CHECK((job.pending() && job.exclusive && job.eligible_at == 5 &&
           job.gres_per_node == slurm::Gres{{"gpu", 1}}));
    CHECK(job.cpus == 4);
  }
  const char* by_topology = R"({"jobs": [{"job_id": 7, "job_state": ["PENDING"], "shared": ["topo"]}]})";
  CHECK(slurm::jobs_in(slurm::read_reply(by_topology)).at(0).exclusive);
  for (const char* bad :
       {R"({"jobs": [], "errors": [{"error": "x"}]})", "{}", "", R"({"jobs": [{}]})",
        R"({"jobs": [], "warnings": [{"description": "No job changes since update_time=1"}]})"}) {
    CHECK_THROWS(slurm::jobs_in(slurm::read_reply(bad)));
  }
}

TEST_CASE("a node with some of its resources drained can still idle, and one in an unknown state is named") {
  Site site;
  CHECK_FALSE(site.member("IDLE", {"DEGRADED"}).busy);
  const Member odd = site.member("IDLE", {"HAUNTED"});
  CHECK((odd.busy && odd.gate == Gate::fenced));
  CHECK_HAS(site.observe().notices.at(0).text, "HAUNTED");
}

TEST_CASE("a node is wanted from the moment that Slurm gives it a job, or is asked for it") {
  Site site;
  CHECK(site.member("IDLE", {"POWERED_DOWN"}).power == Power::off);
  CHECK(site.member("MIXED", {"POWERED_DOWN"}).awaited);
  CHECK(site.member("ALLOCATED", {"POWERING_UP", "NOT_RESPONDING"}).awaited);
  const Member spare = site.member("IDLE", {"POWERED_DOWN", "POWER_UP"});
  CHECK((spare.power == Power::wanted && !spare.awaited));
}

TEST_CASE("a machine may stop only once its node is both powering down and drained") {
  Site site;
  site.node.extra = "ebb:started owner=head pool=work";
  CHECK(site.member("IDLE", {"DRAIN", "POWER_DOWN"}, "ebb: stopping").gate == Gate::closing);
  CHECK(site.member("IDLE", {"POWERING_DOWN"}).gate == Gate::closing);
  CHECK(site.member("IDLE", {"POWERING_DOWN", "DRAIN"}, "ebb: stopping").gate == Gate::drained);
  site.node.extra = "ebb:started owner=other pool=work";
  CHECK(site.member("IDLE", {"POWERING_DOWN", "DRAIN"}, "ebb: stopping").gate == Gate::fenced);
}

TEST_CASE("a job waits for nodes unless its reason says that none would help") {
  for (const char* reason : {"Priority", "No suitable topology unit found for segment", "Sunspots"})
    CHECK(Site().observe({waiting_for(reason)}).demand.size() == 1);
  CHECK_HAS(Site().observe({waiting_for("QOSMaxCpuPerJobLimit")}).blocked.at(0).cause,
            "QOSMaxCpuPerJobLimit");
}

TEST_CASE("of a long queue the most urgent jobs are kept, and the rest are counted") {
  std::vector jobs(5000, waiting_for("Priority"));
  jobs[4321].id = "urgent";
  jobs[4321].priority = 9;
  const Observation observation = Site().observe(jobs);
  CHECK(observation.demand.size() == 1001);
  CHECK(observation.demand.front().id == "job urgent");
  CHECK(observation.demand.back().count == 4000);
}

TEST_CASE("settings of other releases that would defeat ebb are named") {
  Site site;
  CHECK_HAS(site.findings({{"SchedulerParameters", "bf_continue,extra_constraints"}}),
            "without extra_constraints");
  CHECK_HAS(site.findings({{"SlurmctldParameters", "rl_enable"}}),
            "SlurmctldParameters=rl_enable,rl_refill_rate=20");
  CHECK_FALSE(contains(site.findings({{"SlurmctldParameters", "rl_enable,rl_refill_rate=50"}}), "rl_"));
  CHECK_HAS(site.findings({{"SLURM_VERSION", "22.05.8"}}), "PrivateData=cloud");
  CHECK_FALSE(contains(site.findings({{"SLURM_VERSION", "23.02.1"}}), "PrivateData"));
}

}  // namespace ebb::test
