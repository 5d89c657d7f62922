#include "commands.hpp"
#include "ebb/backends/registry.hpp"
#include "ebb/daemon/state_dir.hpp"
#include "ebb/io/json.hpp"

namespace ebb::cli {
namespace {

io::Task<> append_draft(io::Task<std::string> draft, Names* pools) {
  std::string pool = co_await std::move(draft);
  pools->push_back(std::move(pool));
}

Names draft_pools(const backends::InitOptions& options) {
  const auto& drafters = backends::registry().drafters;
  const auto is_asked_for = [&](const backends::Drafter& drafter) { return drafter.is_asked_for(options); };
  const bool everywhere = std::ranges::none_of(drafters, is_asked_for);
  Names pools;
  for (const auto& drafter : drafters) {
    if (!everywhere && !is_asked_for(drafter)) continue;
    try {
      io::run_to_end(append_draft(drafter.draft(options), &pools));
      fmt::print(stderr, "found {}\n", drafter.subject);
    } catch (const Failure& failure) {
      const std::string why = fmt::format("no {}: {}", drafter.subject, printable(failure.what()));
      if (is_asked_for(drafter)) throw Failure("{}", why);
      fmt::print(stderr, "{}\n", why);
    }
  }
  if (pools.empty()) throw Failure("found nothing to scale; start a scheduler, or see `ebb init --help`");
  return pools;
}

}  // namespace

int init(const Options& options) {
  const std::string text = fmt::format(
      "# Every key is in `man 5 ebb.yaml`. Try this with `ebb check --connect` and `ebb run --dry-run`.\n"
      "name: {}   # marks this daemon's workers, so keep it\n"
      "# state_dir: state   # to run ebb by hand, and not as a service\n"
      "\npools:\n{}",
      io::dump_json(options.init.name.empty() ? daemon::default_owner() : options.init.name),
      join(draft_pools(options.init), "\n"));
  policy::parse(text, "the new policy", backends::schema());
  fmt::print("{}", text);
  return 0;
}

}  // namespace ebb::cli
