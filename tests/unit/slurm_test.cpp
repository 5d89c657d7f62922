#include "check.hpp"
#include "ebb/slurm/json_output.hpp"
#include "probes/slurm/check.hpp"
#include "probes/slurm/queue.hpp"

namespace ebb::test {
namespace {

// One node that is off, and a reader that remembers from one observation to the next.
struct Site {
  Observation observe(const std::vector<slurm::Job>& jobs, Instant now = {}, std::int64_t jobs_ended = 0) {
    Observation observation;
    auto cluster =
        probes::slurm::survey({node}, jobs, {{"n1", "small"}}, {"head", "work", false}, {}, observation);
    cluster.configuration = &configuration;
    reader.read({jobs, {}, jobs_ended, {now, WallTime{1h}}}, cluster, observation);
    return observation;
  }

  slurm::Node node =
      slurm::nodes_in(io::Json::parse(R"({"nodes": [{"name": "n1", "state": "down", "state_flags": ["DRAIN"],
      "reason": "ebb: off", "cpus": 2, "alloc_cpus": 0, "real_memory": 4096, "partitions": ["main"]}]})"))
          .at(0);
  slurm::Configuration configuration;
  probes::slurm::QueueReader reader;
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
    CHECK(std::tuple(job.cpus, job.memory_per_cpu, job.memory_per_node) == std::tuple(4, 512 * mebibyte, 0));
  }
  const char* by_topology = R"({"jobs": [{"job_id": 7, "job_state": ["PENDING"], "shared": ["topo"]}]})";
  CHECK(slurm::jobs_in(slurm::read_reply(by_topology)).at(0).exclusive);
  for (const char* bad :
       {R"({"jobs": [], "errors": [{"error": "x"}]})", "{}", "", R"({"jobs": [{}]})",
        R"({"jobs": [], "warnings": [{"description": "No job changes since update_time=1"}]})"}) {
    CHECK_THROWS(slurm::jobs_in(slurm::read_reply(bad)));
  }
}

TEST_CASE("a node with some of its resources drained can still idle, and one in an unknown state cannot") {
  Site site;
  site.node.state = "IDLE";
  site.node.flags = {"DEGRADED"};
  CHECK_FALSE(site.observe({}).members.at(0).busy);
  site.node.flags = {"NEWFANGLED"};
  CHECK(site.observe({}).members.at(0).busy);
}

TEST_CASE("a limit that showed while a node was up is remembered once it is gone") {
  Site site;
  CHECK(site.observe({waiting_for("ReqNodeNotAvail")}).demand.size() == 1);
  CHECK(site.observe({waiting_for("QOSMaxCpuPerJobLimit")}).demand.empty());
  CHECK_HAS(site.observe({waiting_for("Priority")}, Instant{10min}).blocked.at(0).cause,
            "QOSMaxCpuPerJobLimit");
  CHECK(site.observe({waiting_for("Priority")}, Instant{11min}, 1).demand.size() == 1);
}

TEST_CASE("a job that the topology has no room for wants nodes") {
  CHECK(Site().observe({waiting_for("No suitable topology unit found for segment")}).demand.size() == 1);
}

TEST_CASE("settings of other releases that would defeat ebb are named") {
  const auto findings = [](std::map<std::string, std::string> settings, bool power_saving = false) {
    std::string text;
    for (const auto& finding :
         probes::slurm::check_configuration({false, std::move(settings), {}, {}}, power_saving, 0))
      text += finding.text + "\n";
    return text;
  };
  CHECK_HAS(findings({{"SchedulerParameters", "bf_continue,extra_constraints"}}),
            "without extra_constraints");
  CHECK_HAS(findings({{"SlurmctldParameters", "rl_enable"}}),
            "SlurmctldParameters=rl_enable,rl_refill_rate=20");
  CHECK_FALSE(contains(findings({{"SlurmctldParameters", "rl_enable,rl_refill_rate=50"}}), "rl_"));
  CHECK_HAS(findings({{"SLURM_VERSION", "22.05.8"}}, true), "PrivateData=cloud");
  CHECK_FALSE(contains(findings({{"SLURM_VERSION", "23.02.1"}}, true), "PrivateData"));
}

TEST_CASE("a reason, state or GRES that ebb does not know starts nothing, stops nothing, and is named") {
  Site site;
  slurm::Job job = waiting_for("Sunspots");
  const auto named = [&] {
    const Observation observation = site.observe({job, job});
    CHECK(observation.demand.empty());
    REQUIRE(observation.notices.size() == 1);
    return observation.notices[0].text;
  };
  CHECK_HAS(named(), "Sunspots");
  job.reason = "None";
  job.gres_per_node = {{"qpu", 1}};
  CHECK_HAS(named(), "qpu");
  job.state = "DREAMING";
  CHECK_HAS(named(), "DREAMING");
  site.node.flags = {"HAUNTED"};
  const Observation observation = site.observe({});
  CHECK((observation.members.at(0).busy && observation.members[0].gate == Gate::fenced));
  CHECK_HAS(observation.notices.at(0).text, "HAUNTED");
}

}  // namespace ebb::test
