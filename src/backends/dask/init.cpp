// What this back end adds to ebb, and its part of `ebb init`.
#include "backends/init.hpp"

#include <thread>

#include <unistd.h>

#include "dask.hpp"
#include "ebb/io/child.hpp"
#include "ebb/io/http.hpp"
#include "replies.hpp"

namespace ebb::dask {
namespace {

using backends::advise;
using backends::init_timeout;
using backends::InitOptions;
using backends::yaml_text;

bool is_open_to_all(const std::filesystem::path& program) {
  for (auto part = program; part.has_relative_path(); part = part.parent_path()) {
    if ((status(part).permissions() & std::filesystem::perms::others_exec) == std::filesystem::perms::none)
      return false;
  }
  return true;
}

// In full, because a worker's unit does not have the admin's PATH.
std::string dask_program() {
  try {
    const auto program = io::find_program("dask", io::inherited_environment());
    if (!is_open_to_all(program))
      advise(fmt::format(
          "the service's workers have accounts of their own, which cannot reach {}; name a Dask that all can",
          program.string()));
    return program;
  } catch (const Failure&) {
    advise("`dask` is not on PATH; give its full path in the scaler's command");
    return "dask";
  }
}

std::string local_pool(const io::Url& url) {
  const std::int64_t threads = std::max(1U, std::thread::hardware_concurrency());
  const std::int64_t cores = threads < 8 ? 1 : 2;
  const std::int64_t workers = threads / cores;
  const std::int64_t memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) / 4 * 3;
  return fmt::format(R"(  dask:   # workers are processes on this machine
    probe:
      type: dask
      url: {}
    scaler:
      type: process
      command: [{}, worker, "{{scheduler}}", --no-dashboard]
    max: {}   # together, all of this machine's cores and three quarters of its memory
    scale_down: {{grace: 5m}}   # how long a worker may idle
    shapes:
      default: {{cores: {}, memory: {}MiB}}
)",
                     yaml_text(url.text()), yaml_text(dask_program()), workers, cores,
                     memory / workers / mebibyte);
}

io::Task<std::string> draft_pool(InitOptions options) {
  io::Url url = io::Url::parse(options.dask.empty() ? "http://127.0.0.1:8787" : options.dask);
  if (url.path.ends_with("/status")) url.path.erase(url.path.rfind('/'));
  const io::HttpClient client(url);
  io::Request request{.target = "/json/counts.json", .timeout = init_timeout};
  try {
    const io::Response response = co_await client.send(std::move(request));
    if (response.status != 200)
      throw Failure("it answers with status {}; is this a scheduler's dashboard?", response.status);
    read_counts(response.body);
  } catch (const Failure& failure) {
    throw Failure("{}: {}", url.text(), failure.what());
  }
  co_return local_pool(url);
}

}  // namespace

void add_to(backends::Registry& registry) {
  registry.schema.probes["dask"] = read_probe;
  registry.drafters.push_back(
      {"Dask", [](const InitOptions& options) { return !options.dask.empty(); }, draft_pool});
}

}  // namespace ebb::dask
