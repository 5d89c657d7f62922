#include "backends/dask/replies.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "backends/slurm/client/command_output.hpp"
#include "check.hpp"
#include "ebb/cost/price_text.hpp"
#include "ebb/runtime/pacer.hpp"

namespace ebb::test {
namespace {

std::string fixture(const std::string& name) {
  return policy::read_file(EBB_SOURCE_DIR "/tests/fixtures/" + name);
}

}  // namespace

TEST_CASE("the replies of both Dask versions read the same") {
  const std::string prefix = GENERATE("dask/2022.12.1-", "dask/2026.8.0-");
  const auto metrics = dask::read_metrics(fixture(prefix + "metrics-busy.txt")).value();
  CHECK(metrics == dask::Counts{.runnable = 1,
                                .held = 1,
                                .workers = 1,
                                .clients = 1,
                                .started = 12,
                                .connections = metrics.connections,
                                .task_seconds = metrics.task_seconds});
  CHECK(dask::read_counts(fixture(prefix + "counts-64-tasks-no-workers.json")).runnable == 64);
  CHECK_FALSE(dask::read_metrics("# Prometheus metrics are not available"));

  const std::string html = fixture(prefix + "workers.html");
  const auto page = dask::read_workers_page(html);
  CHECK(page.scheduler_address.starts_with("tcp://127.0.0.1:8"));
  const auto& row = page.rows.at(0);
  CHECK(std::tuple(row.name, row.threads, row.processing, row.results, row.memory_limit) ==
        std::tuple("a", 1, 1, 1, 1 << 30));
  for (std::size_t cut = 0; cut < html.find("</table>"); cut += 7)
    CHECK_THROWS(dask::read_workers_page(html.substr(0, cut)));
  CHECK_THROWS(dask::read_workers_page(boost::replace_all_copy(html, "max=\"", "max=\"-")));
  for (const char* bad : {"{}", "[]", "", R"({"tasks": "x"})"}) CHECK_THROWS(dask::read_counts(bad));
}

TEST_CASE("Slurm's output that cannot be read is never an empty cluster") {
  CHECK_THROWS(slurm::read_jobs("slurm_load_jobs error", "~", 2205, [](const slurm::Job&) {}));
  CHECK_THROWS(slurm::read_nodes(""));
  CHECK_THROWS(slurm::read_nodes("NodeName=a CPUTot=2"));
  CHECK_THROWS(slurm::read_activity(""));
  const auto nodes =
      slurm::read_nodes("NodeName=a CPUAlloc=0 CPUTot=2\n State=IDLE+DRAIN\n Reason=x State=DOWN [root@1]\n");
  CHECK(std::tuple(nodes.at(0).state, nodes[0].reason) == std::tuple("IDLE", "x State=DOWN"));
}

TEST_CASE("whether a job takes whole nodes is read from the field that its release has") {
  CHECK(std::pair(slurm::release_in("slurm-wlm 22.05.8"), slurm::release_in("26.05.0-0rc1")) ==
        std::pair(2205, 2605));
  const auto is_exclusive = [](int release, const std::string& field, const std::string& value) {
    std::string line;
    const std::string format = slurm::job_format("~", release);
    for (const auto column : split(format, ',')) {
      line += column.starts_with(field) ? value : "1";
      line += column.back();
    }
    bool exclusive = false;
    slurm::read_jobs(line, "~", release, [&](const slurm::Job& job) { exclusive = job.exclusive; });
    return exclusive;
  };
  CHECK((is_exclusive(2511, "OverSubscribe", "NO") && !is_exclusive(2511, "OverSubscribe", "OK")));
  CHECK((is_exclusive(2605, "Exclusive", "NODE") && !is_exclusive(2605, "Exclusive", "NO")));
  CHECK_FALSE(is_exclusive(2605, "OverSubscribe", "NO"));
}

TEST_CASE("the workers page's times are read in each of Dask's spellings") {
  const auto silence = [](const char* text) {
    const auto html = boost::replace_all_copy(fixture("dask/2026.8.0-workers.html"), "229.91 ms", text);
    return dask::read_workers_page(html).rows.at(0).silent_for;
  };
  CHECK((silence("20m 34s") == 1234s && silence("3hr 25m") == 205min && silence("1.50 s") == 1500ms));
  CHECK((silence("-1e30 us") == 0s && silence("3000d 6hr") == 24h));
}

TEST_CASE("no control character passes from a price file into a message") {
  const auto read = [] {
    cost::read_prices("time,price\n2027-01-01,\"1,2\x1b[\"", "p.csv", {}, cost::Calendar("UTC"));
  };
  CHECK_HAS(error_of(read), "'1,2 [' is not a price");
}

TEST_CASE("generic resources and arrays read in all their spellings") {
  CHECK(slurm::read_gres("gpu:a100:2(S:0,1),gres/fpga=1K,gres:nic") ==
        slurm::Gres{{"gpu", 2}, {"gpu:a100", 2}, {"fpga", 1024}, {"nic", 1}});
  CHECK(slurm::array_size("0-90:10,95%4") == std::pair(11, 4));
}

TEST_CASE("polling takes 2% of a scheduler's time, and one stall does not slow it") {
  runtime::Pacer pacer;
  Instant now{};
  Duration load{};
  for (; now < Instant{1h}; load += 30ms) {
    now = std::max<Instant>(now + 100ms, pacer.free_at());
    pacer.charge("read", 30ms, now);
  }
  CHECK(to_seconds(load) / 3600 < 0.0205);
  now += 1min;
  pacer.charge("read", 5s, now);
  CHECK(pacer.free_at() <= now);
}

}  // namespace ebb::test
