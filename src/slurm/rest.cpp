#include "ebb/io/child.hpp"
#include "ebb/io/http.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/policy/reader.hpp"
#include "ebb/slurm/controller.hpp"
#include "ebb/slurm/json_output.hpp"

namespace ebb::slurm {
namespace {

using io::Json;

constexpr int newest_api = 44;
constexpr int oldest_api = 38;
constexpr int first_api_that_updates = 40;
constexpr Duration token_life = 5min;  // `scontrol token` gives 30 minutes by default

class RestController : public Controller {
 public:
  RestController(RestOptions options, CommandOptions commands, LoadMeter meter)
      : options_(std::move(options)),
        commands_(std::move(commands)),
        meter_(std::move(meter)),
        client_(options_.url) {}

  Task<Activity> activity() override { co_return activity_in(co_await get("diag")); }

  // slurmrestd does not serve slurm.conf, so its usual settings are assumed.
  Task<Configuration> configuration() override {
    Configuration configuration;
    configuration.assumed = true;
    configuration.settings = {{"SchedulerType", "sched/backfill"},
                              {"SelectTypeParameters", options_.counts_memory ? "CR_CPU_MEMORY" : "CR_CPU"}};
    add_partitions_in(co_await get("partitions"), configuration);
    co_return configuration;
  }

  Task<std::vector<Job>> jobs() override { co_return jobs_in(co_await get("jobs")); }

  Task<std::vector<Node>> nodes(Names names) override {
    // slurmrestd leaves out FUTURE nodes.
    const auto commands = scontrol();
    if (options_.with_future) co_return co_await commands->nodes(std::move(names));
    auto nodes = nodes_in(co_await get("nodes"));
    if (!names.empty()) std::erase_if(nodes, [&](const Node& node) { return !contains(names, node.name); });
    co_return nodes;
  }

  Task<std::map<std::string, std::int64_t>> licenses() override {
    co_return licenses_in(co_await get("licenses"));
  }

  Task<> update(Names nodes, NodeUpdate update) override {
    co_await find_api();
    if (api_ < first_api_that_updates) {
      const auto commands = scontrol();
      co_return co_await commands->update(std::move(nodes), std::move(update));
    }
    Json body = Json::object();
    if (update.state == "power_down_asap")
      body["state"] = Names{"POWER_DOWN", "POWER_DRAIN"};
    else if (update.state)
      body["state"] = Names{upper(*update.state)};
    if (update.reason) body["reason"] = *update.reason;
    if (update.extra) body["extra"] = *update.extra;
    if (update.address) body["address"] = Names{*update.address};
    if (update.weight) body["weight"] = to_integer(*update.weight).value_or(1);
    for (const auto& node : nodes) {
      io::Request request{.method = "POST",
                          .target = route("node/" + io::url_encode(node)),
                          .headers = {{"Content-Type", "application/json"}},
                          .body = io::dump_json(body)};
      accept(co_await send(std::move(request)));
    }
  }

  Task<> create(Names nodes, Names settings) override {
    const auto commands = scontrol();
    co_await commands->create(std::move(nodes), std::move(settings));
  }
  Task<> remove(Names nodes) override {
    const auto commands = scontrol();
    co_await commands->remove(std::move(nodes));
  }

 private:
  // For what this slurmrestd cannot do. With the token, it needs no munge.
  [[nodiscard]] std::shared_ptr<Controller> scontrol() const {
    return make_command_controller({commands_.conf, commands_.timeout, token_}, meter_);
  }

  [[nodiscard]] std::string route(const std::string& name) const {
    return fmt::format("/slurm/v0.0.{}/{}", api_, name);
  }

  Task<> renew_token() {
    if (options_.token_file) token_ = policy::read_token(*options_.token_file);
    if (!options_.token_command.empty() && io::now() > token_at_ + token_life) {
      io::Command command{.arguments = options_.token_command};
      const io::Exit exit = co_await io::run(std::move(command));
      if (exit.code != 0) throw Failure("the token command {}", exit.describe());
      token_ = trim(exit.output);
      token_at_ = io::now();
    }
    constexpr std::string_view prefix = "SLURM_JWT=";  // as `scontrol token` prints it
    if (token_.starts_with(prefix)) token_.erase(0, prefix.size());
    io::add_secret(token_);
  }

  Task<io::Response> send(io::Request request) {
    co_await renew_token();
    if (options_.ca_file) client_.set_tls({.authorities = policy::read_file(*options_.ca_file)});
    if (!token_.empty()) request.headers["X-SLURM-USER-TOKEN"] = token_;
    if (!options_.user.empty()) request.headers["X-SLURM-USER-NAME"] = options_.user;
    request.headers["Accept"] = "application/json";
    request.headers["Connection"] = "close";  // 22.05 forgets the token on a connection that is used again
    request.timeout = commands_.timeout;
    request.body_limit = std::size_t{1} << 30;
    try {
      co_return co_await client_.send(std::move(request));
    } catch (const Silence& silence) {
      throw Silence("{}: {}", options_.url.text(), silence.what());
    }
  }

  Json accept(const io::Response& response) {
    if (response.status == 200) return read_reply(response.body);
    // The token may have expired, or slurmrestd been upgraded.
    token_at_ = long_ago;
    if (response.status == 404) api_ = 0;
    if (response.body.starts_with('{')) read_reply(response.body);
    throw Failure("{} answers with status {}", options_.url.text(), response.status);
  }

  Task<> find_api() {
    for (int api = newest_api; api_ == 0; --api) {
      io::Request request{.target = fmt::format("/slurm/v0.0.{}/ping", api)};
      const io::Response response = co_await send(std::move(request));
      if (response.status == 200)
        api_ = api;
      else if (response.status != 404 || api == oldest_api)
        accept(response);
    }
  }

  Task<Json> get(std::string name) {
    co_await find_api();
    io::Request request{.target = route(name)};
    const io::Response response = co_await send(std::move(request));
    meter_(name, response.waited);
    co_return accept(response);
  }

  RestOptions options_;
  CommandOptions commands_;
  LoadMeter meter_;
  io::HttpClient client_;

  int api_ = 0;
  std::string token_;
  Instant token_at_ = long_ago;
};

}  // namespace

std::shared_ptr<Controller> make_rest_controller(RestOptions options, CommandOptions commands,
                                                 LoadMeter meter) {
  return std::make_shared<RestController>(std::move(options), std::move(commands), std::move(meter));
}

}  // namespace ebb::slurm
