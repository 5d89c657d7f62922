#include "daemon/notifier.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "ebb/io/child.hpp"
#include "ebb/io/http.hpp"
#include "ebb/io/json.hpp"
#include "ebb/policy/command_line.hpp"
#include "ebb/runtime/secrets.hpp"

namespace ebb::daemon {
namespace {

constexpr std::size_t most_lines = 30;

io::Task<> post(policy::Notify rules, std::string message) {
  const std::string address = rules.url_file ? runtime::read_secret(*rules.url_file) : rules.url;
  const auto path = std::min(address.find_first_of("/?", address.find("//") + 2), address.size());
  const io::HttpClient client(io::Url::parse(address.substr(0, path)), 1);
  // In a chat these would mention people and make links.
  for (const auto& [letter, entity] :
       {std::pair("&", "&amp;"), std::pair("<", "&lt;"), std::pair(">", "&gt;"), std::pair("@", "@\u200b")})
    boost::replace_all(message, letter, entity);
  io::Request request{.method = "POST",
                      .target = (address[path] == '/' ? "" : "/") + address.substr(path),
                      .headers = {{"Content-Type", "application/json"}},
                      .body = io::dump_json({{"text", message}}),
                      .body_limit = 1 << 20};
  int status = 0;
  try {
    status = (co_await client.send(std::move(request))).status;
  } catch (const Failure& failure) {
    // Even the host may be the secret.
    throw Failure("{}", boost::replace_all_copy(std::string(failure.what()), client.url().host, "its host"));
  }
  if (status / 100 != 2) throw Failure("the webhook answers with status {}", status);
}

io::Task<> run_notify_command(policy::Notify rules, std::string message) {
  io::Command command{.arguments = policy::expand(rules.command, {{"message", message}}),
                      .directory = rules.directory};
  command.environment["EBB_MESSAGE"] = message;
  co_await io::run_successfully(std::move(command));
}

}  // namespace

void Notifier::send(const policy::Notify& rules, const std::string& owner, Names news) {
  for (auto& line : news) {
    if (unsent_.size() < most_lines)
      unsent_.push_back(excerpt(io::without_secrets(std::move(line)), 500));
    else
      ++dropped_;
  }
  if ((unsent_.empty() && dropped_ == 0) || io::now() < next_at_) return;
  next_at_ = never;
  io::spawn(deliver(rules, owner));
}

io::Task<> Notifier::deliver(policy::Notify rules, std::string owner) {
  const auto lines = std::ssize(unsent_);
  const std::int64_t dropped = dropped_;
  std::string message = fmt::format("ebb on {}:", owner);
  for (const auto& line : unsent_) message += "\n" + line;
  if (dropped > 0) message += fmt::format("\nand {} more; see `ebb status`", dropped);
  try {
    co_await (rules.command.empty() ? post : run_notify_command)(rules, message);
    unsent_.erase(unsent_.begin(), unsent_.begin() + lines);
    dropped_ -= dropped;
    fault_.clear("notifications are delivered again");
  } catch (const std::exception& error) {
    fault_.raise(fmt::format("cannot notify: {}; will keep trying", error.what()));
  }
  next_at_ = io::now() + rules.spacing;
}

}  // namespace ebb::daemon
