#include "ebb/sim/trace.hpp"

#include <fmt/core.h>

#include "check.hpp"
#include "ebb/model/resources.hpp"

namespace ebb::test {
namespace {

// Seconds since the first submit, seconds of running, processors, nodes and mebibytes.
std::string jobs_in(const std::string& text, const sim::TraceOptions& options = {}) {
  const sim::Trace trace = sim::parse_trace(text, "t", options);
  std::string all;
  for (const auto& job : trace.jobs) {
    all += fmt::format("{}+{} {}/{} {}M; ", (job.submitted - trace.jobs[0].submitted) / 1000,
                       job.length / 1000, job.processors, job.nodes, job.memory / mebibyte);
  }
  for (const auto& [reason, count] : trace.skipped) all += fmt::format("{} {}; ", count, reason);
  return all;
}

const std::string swf_tail = " -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1";
const std::string header = "JobID|Submit|Start|End|NCPUS\n";

}  // namespace

TEST_CASE("the Standard Workload Format is read in the order of its submits") {
  const std::string end = GENERATE("\n", "\r\n", "\r", "\n\n");
  const std::string text = "\xef\xbb\xbf; UnixStartTime: 1000" + end +
                           "1 50 0 10 4 -1 -1 4 60 2048 1 1 1 -1 -1 -1 -1 -1" + end + " 2\t20 0 5.0 1" +
                           swf_tail + end + "3 60 0 -1 1" + swf_tail + end + "4 -1 0 9 1" + swf_tail;
  CHECK(jobs_in(text) == "0+5 1/0 0M; 30+10 4/0 8M; 1 have no submit time; 1 ran for no time; ");
  CHECK(sim::parse_trace(text, "t", {}).jobs[0].submitted == 1'020'000);
}

TEST_CASE("sacct: steps, arrays, cancelled and unfinished jobs") {
  CHECK(jobs_in(
            "My jobs\n"
            "State|NNodes|JobID|JobName|ReqMem|Elapsed|Start|Submit|Eligible|AllocCPUS\n"
            "COMPLETED|1|7|a|b|2Gc|1-00:00:01|2027-01-01T10:05:00|2027-01-01T10:00:00|2027-01-01T10:00:00|2\n"
            "COMPLETED|1|7.batch|batch||1-00:00:01|2027-01-01T10:05:00|2027-01-01T10:05:00|2027-01-01T10:05:"
            "00|2\n"
            "CANCELLED by "
            "1|2|8_1|\"x|100Mn|05:00|2027-01-01T10:09:00|2027-01-01T10:00:00|2027-01-01T10:01:00|1K\n"
            "PENDING|1|8_[2-9]|x|1G|00:00:00|Unknown|2027-01-01T10:00:00|Unknown|1\n"
            "CANCELLED by 1|1|9|x|1G|00:00:00|None|2027-01-01T10:00:00|Unknown|0\n"
            "RUNNING|1|10|x|1G|00:10:00|2027-01-01T10:00:00|2027-01-01T10:00:00|Unknown|1\n") ==
        "0+86401 2/1 4096M; 60+300 1024/2 200M; 1 are job steps; 1 had not ended; 2 never started; ");
  const auto job =
      sim::parse_trace("Submit|ElapsedRaw|AllocTRES\n1800000000|60|cpu=8,gres/gpu=2,mem=1.5G,node=1\n", "t",
                       {})
          .jobs.at(0);
  CHECK(std::tuple(job.processors, job.gpus, job.memory) == std::tuple(8, 2, 1536 * mebibyte));
}

TEST_CASE("sacct, as people and spreadsheets save it") {
  const std::string text = GENERATE(
      header + "1|2027-02-01T10:00:00|2027-02-01T10:00:00|2027-02-01T10:01:00|2\n" + header +
          "2|2027-02-13T10:00:00|2027-02-13T10:00:00|2027-02-13T10:02:00|4",
      "JOBID;SUBMIT;START;END;NCPUS;\r\n1;01/02/2027 10:00;01/02/2027 10:00;01/02/2027 10:01;2;\r\n;;;;\r\n"
      "2;13/02/2027 10:00;13/02/2027 10:00;13/02/2027 10:02;4;\r\n",
      "\"NCPUS\",\"Submit\",\"Elapsed\"\n\"2\",\"2/1/2027 10:00 AM\",\"0:01:00\"\n\"4\",\"2/13/2027 10:00 "
      "AM\",\"0:02:00\"\n");
  CHECK(jobs_in(text) == "0+60 2/0 0M; 1036800+120 4/0 0M; ");
}

TEST_CASE("sacct's times are in the policy's zone, also in the hour that comes twice") {
  CHECK(jobs_in("2027-10-31T02:30:00|60|1|main\n2027-10-31T03:30:00|60|1\n",
                {"Submit%20,ElapsedRaw,NCPUS,Partition", "Europe/Berlin"}) ==
        "0+60 1/0 0M; 7200+60 1/0 0M; ");
}

TEST_CASE("a trace that cannot be read gets a message that names the cause") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"", "t: it is empty"},
      {"; Version: 2.2\n", "only comments"},
      {"pools:\n  a: 1\n", "neither the Standard Workload Format nor"},
      {std::string("PK\3\4\0", 5), "not UTF-8 text"},
      {"1|2027-01-01T10:00:00|x|2\n", "--columns"},
      {"JobID Submit NCPUS\n----- ------ -----\n", "there is no column"},
      {"JobID|Submit|State|NCPUS\n", "t:1: there is no column Elapsed"},
      {"1 0 0 5 1" + swf_tail + "\n2 0 0 5",
       "t:2: the row has 4 of a job's 18 fields; the file ends within this line"},
      {"1 0 0 5 1" + swf_tail + "\n2 0 0 five 1\n", "t:2: 'five' is not a number"},
      {header + "1|2027-01-01T10:00:00|2027-01", "t:2: the row has 3 cells for 5 columns; the file ends"},
      {"Submit|Elapsed|NCPUS|Account\n2027-01-01|01:00|1",
       "t:2: the row has 3 cells for 4 columns; the file ends"},
      {header + "1|01/02/2027|01/02/2027|02/02/2027|1\n", "t:2: '01/02/2027' could be"},
      {std::string(sim::max_line_bytes + 1, '1'), "longer than 1MiB"},
  }));
  CHECK_HAS(error_of([&, &text = text] { jobs_in(text); }), cause);
}

TEST_CASE("sacct's own table, and its JSON") {
  CHECK(jobs_in("       JobID  AllocCPUS      State    Elapsed              Submit               Start \n"
                "------------ ---------- ---------- ---------- ------------------- ------------------- \n"
                "101                   1  COMPLETED   01:00:00 2026-01-01T01:00:00 2026-01-01T01:00:00 \n"
                "102                   2 CANCELLED+   00:30:00 2026-01-01T03:00:00 2026-01-01T03:00:00 \n") ==
        "0+3600 1/0 0M; 7200+1800 2/0 0M; ");
  CHECK(jobs_in(R"({"meta": {"plugin": {"type": "openapi/dbv0.0.37"}}, "errors": [], "jobs": [
    {"job_id": 101, "allocation_nodes": 1, "state": {"current": "COMPLETED"},
     "time": {"submission": 1767229200, "eligible": 1767229200, "start": 1767229200, "end": 1767232800, "elapsed": 3600},
     "tres": {"allocated": [{"type": "cpu", "count": 1}, {"type": "node", "count": 1}]}}]})") ==
        "0+3600 1/1 0M; ");
}

}  // namespace ebb::test
