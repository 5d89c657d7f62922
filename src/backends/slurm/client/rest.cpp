#include <set>

#include "controller.hpp"
#include "ebb/io/child.hpp"
#include "ebb/io/http.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/policy/reader.hpp"
#include "json_output.hpp"

namespace ebb::slurm {
namespace {

using io::Json;

constexpr int newest_api = 44;
constexpr int oldest_api = 38;
constexpr Duration token_life = 5min;  // `scontrol token` gives 30 minutes by default

class RestController : public Controller {
 public:
  RestController(RestOptions options, CommandOptions commands, LoadMeter meter)
      : options_(std::move(options)),
        commands_(std::move(commands)),
        meter_(std::move(meter)),
        client_(options_.url) {}

  Task<Activity> activity() override { co_return activity_in(co_await get("diag")); }

  Task<> jobs(JobVisitor visit) override {
    const Json reply = co_await get("jobs");
    for (auto& job : jobs_in(reply)) visit(std::move(job));
  }

  Task<std::vector<Node>> nodes(Names names) override {
    auto nodes = nodes_in(co_await get("nodes"));
    const std::set<std::string> wanted(names.begin(), names.end());
    if (!names.empty()) std::erase_if(nodes, [&](const Node& node) { return !wanted.contains(node.name); });
    co_return nodes;
  }

  // With the token, it needs no munge.
  Task<std::string> scontrol(Names arguments) override {
    co_await renew_token();
    const auto commands = make_command_controller({commands_.conf, commands_.timeout, token_}, meter_);
    co_return co_await commands->scontrol(std::move(arguments));
  }

 private:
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
    if (name != "jobs") meter_(name, response.waited);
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
