// One libFuzzer target for each parser that ebb has of its own; EBB_FUZZ_TARGET picks one. A parser may
// refuse its input with a Failure. Any other exception, and any broken promise below, is a finding.
#include <algorithm>
#include <cstdlib>
#include <map>

#include "backends/dask/demand.hpp"
#include "backends/dask/messages.hpp"
#include "backends/ec2/tags.hpp"
#include "backends/slurm/client/command_output.hpp"
#include "backends/slurm/client/json_output.hpp"
#include "ebb/cost/price_list.hpp"
#include "ebb/cost/price_text.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/hostlist.hpp"
#include "ebb/model/units.hpp"
#include "ebb/runtime/user_request.hpp"
#include "ebb/sim/trace.hpp"

namespace ebb::fuzz {
namespace {

void promise(bool kept, const char* what) {
  if (!kept) throw std::logic_error(what);
}

// So that one parser's refusal does not keep the input from the next.
void unless_refused(const auto& parse) {
  try {
    parse();
  } catch (const Failure& failure) {
    promise(printable(failure.what()) == failure.what(), "a refusal is one printable line");
  }
}

void hostlist(std::string_view text) {
  const Names names = expand_hostlist(text);
  Names again;
  unless_refused([&] { again = expand_hostlist(compress_hostlist(names)); });
  promise(again == names, "a compressed host list names the same nodes");
}

void units(std::string_view text) {
  unless_refused([&] {
    const Duration duration = parse_duration(text);
    promise(std::chrono::abs(parse_duration(format_duration(duration)) - duration) <= duration / 2 + 1ms,
            "a duration is printed about right");
  });
  unless_refused([&] { promise(parse_size(format_size(parse_size(text))) >= 0, "no size is negative"); });
  unless_refused([&] { promise(parse_cores(text) > 0, "there is some core"); });
}

void check(const slurm::Job& job) {
  promise(job.min_nodes > 0 && job.tasks > 0 && job.cpus > 0, "a job can be divided");
  promise(job.memory >= 0, "no memory is negative");
  promise(slurm::array_size(job.array_tasks).first > 0, "an array has tasks");
}

void check(const std::vector<slurm::Node>& nodes) {
  for (const auto& node : nodes) promise(node.size.millicores >= 0, "a node has a size");
}

void squeue(std::string_view text) {
  slurm::read_jobs(text, "~END", 2205, [](const slurm::Job& job) { check(job); });
}

void scontrol(std::string_view text) {
  unless_refused([&] { check(slurm::read_nodes(text)); });
  unless_refused([&] { slurm::read_activity(text); });
  unless_refused([&] { slurm::read_reservations(text); });
  unless_refused([&] { slurm::read_configuration(text, text); });
  promise(slurm::release_in(text) >= 0, "no release is negative");
  promise(slurm::read_span(text).value_or(0s) >= 0s, "no time is negative");
}

void slurmrestd(std::string_view text) {
  const io::Json reply = slurm::read_reply(text);
  unless_refused([&] {
    for (const auto& job : slurm::jobs_in(reply)) check(job);
  });
  unless_refused([&] { check(slurm::nodes_in(reply)); });
  unless_refused([&] { slurm::activity_in(reply); });
}

void check(const std::vector<dask::TaskGroup>& tasks) {
  Observation observation;
  dask::add_demand(tasks, observation);
  for (const auto& demand : observation.demand) promise(demand.count > 0, "a demand is for something");
}

void dask_metrics(std::string_view text) {
  if (const auto counts = dask::read_metrics(text)) check({dask::estimate_tasks(*counts, {})});
}

void workers_page(std::string_view text) {
  const dask::WorkersPage page = dask::read_workers_page(text);
  for (const auto& row : page.rows)
    promise(row.silent_for >= 0s && row.memory_limit >= 0, "no figure is negative");
  check({dask::estimate_tasks({.runnable = 9, .started = 9}, page)});
}

void dask_json(std::string_view text) {
  unless_refused([&] { check({dask::estimate_tasks(dask::read_counts(text), {})}); });
  unless_refused([&] { dask::read_held_bytes(text); });
  unless_refused([&] { dask::read_jupyter_status(text); });
  unless_refused([&] { check(dask::read_plugin_state(text).tasks); });
}

void dask_messages(std::string_view bytes) {
  unless_refused([&] { promise(dask::read_length(bytes) <= 32 * mebibyte, "a message is bounded"); });
  const io::Json reply = dask::read_message(bytes);
  promise(io::dump_json(reply).size() < 100 + 20 * bytes.size(), "no message grows much as it is read");
  unless_refused([&] { dask::read_identity(reply); });
  unless_refused([&] { dask::read_addresses(reply); });
  dask::read_waits_for_cluster(reply);
  unless_refused([&] { dask::read_clients_without_user(reply); });
  unless_refused([&] { dask::read_shuffling(reply); });
}

void ec2_replies(std::string_view text) {
  unless_refused([&] {
    for (const auto& instance : ec2::read_instances(text).items)
      promise(!instance.id.empty() && ec2::worker_of(instance).size() < text.size(), "an instance has an id");
  });
  unless_refused([&] { promise(!ec2::read_launched(text).empty(), "a launch has an instance"); });
  unless_refused([&] { ec2::read_terminated(text); });
  unless_refused([&] { ec2::read_spot_warnings(text); });
  unless_refused([&] {
    for (const auto& point : ec2::read_spot_prices(text).items)
      promise(point.price >= 0, "no price is negative");
  });
  unless_refused([&] {
    for (const auto& size : ec2::read_sizes(text).items)
      promise(size.resources.memory >= 0 && size.gpus >= 0, "no size is negative");
  });
  unless_refused([&] { ec2::read_role(text); });
  unless_refused([&] { ec2::read_json_credentials(text); });
  if (const auto refusal = ec2::read_refusal(text)) throw ec2::Refusal(*refusal);
}

void prices(std::string_view text) {
  static const cost::Calendar calendar("Europe/Berlin");
  for (const auto& [time, price] : cost::read_prices(text, "prices", {}, calendar))
    promise(price >= 0, "no price is negative");
}

void price_lists(std::string_view text) {
  for (const auto& shape : cost::read_price_list(text, "list"))
    promise(shape.price > 0 && shape.size.millicores > 0, "a machine has a price and cores");
}

void traces(std::string_view text) {
  for (const char* columns : {"", "JobID,Submit,Elapsed,NCPUS"}) {
    unless_refused([&] {
      const sim::Trace trace = sim::parse_trace(text, "trace", {columns, "Europe/Berlin"});
      promise(std::ranges::is_sorted(trace.jobs, {}, &sim::Job::submitted), "jobs come in order");
      for (const auto& job : trace.jobs)
        promise(job.length > 0 && job.processors > 0 && job.nodes <= job.processors && job.memory >= 0,
                "a job can be run");
    });
  }
}

void user_requests(std::string_view text) {
  const runtime::UserRequest request = runtime::parse_user_request(text);
  if (const auto* query = std::get_if<cost::Query>(&request))
    promise(!query->columns().empty() && query->since >= 0, "a query has a key");
  const auto* cluster = std::get_if<runtime::ClusterRequest>(&request);
  if (cluster == nullptr) return;
  promise(!contains(cluster->name + cluster->id, "/") && cluster->min >= 0 &&
              cluster->size.millicores.value_or(1) > 0,
          "a cluster has a plain name, and a size");
  try {
    runtime::parse_user_request(cluster->text);
  } catch (const Failure&) {
    promise(false, "what is stored can be read again");
  }
}

const std::map<std::string_view, void (*)(std::string_view)> targets{{"hostlist", hostlist},

                                                                     {"units", units},
                                                                     {"squeue", squeue},
                                                                     {"scontrol", scontrol},
                                                                     {"slurmrestd", slurmrestd},
                                                                     {"dask_metrics", dask_metrics},
                                                                     {"workers_page", workers_page},
                                                                     {"dask_json", dask_json},
                                                                     {"dask_messages", dask_messages},
                                                                     {"ec2_replies", ec2_replies},
                                                                     {"prices", prices},
                                                                     {"price_lists", price_lists},
                                                                     {"traces", traces},
                                                                     {"user_requests", user_requests}};

}  // namespace
}  // namespace ebb::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const auto target = ebb::fuzz::targets.at(std::getenv("EBB_FUZZ_TARGET"));
  ebb::fuzz::unless_refused([&] { target({data, size}); });
  return 0;
}
