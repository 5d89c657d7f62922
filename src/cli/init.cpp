#include "ebb/cli/init.hpp"

#include "ebb/daemon/registry.hpp"
#include "ebb/daemon/state_dir.hpp"

namespace ebb::cli {
namespace {

struct Lookout {
  const char* subject;
  bool asked_for;
  io::Task<std::string> (*draft)(InitOptions);
};

io::Task<> append_draft(io::Task<std::string> draft, Names* pools) {
  std::string pool = co_await std::move(draft);
  pools->push_back(std::move(pool));
}

Names draft_pools(const InitOptions& options) {
  const std::vector<Lookout> lookouts{
      {"Slurm", options.slurm || !options.start.empty(), draft_slurm_pool},
      {"Dask", !options.dask.empty(), draft_dask_pool},
      {"Kubernetes", !options.kubeconfig.empty() || !options.space.empty(), draft_kubernetes_pool}};
  const bool everywhere = std::ranges::none_of(lookouts, &Lookout::asked_for);
  Names pools;
  for (const auto& lookout : lookouts) {
    if (!everywhere && !lookout.asked_for) continue;
    try {
      io::run_to_end(append_draft(lookout.draft(options), &pools));
      fmt::print(stderr, "found {}\n", lookout.subject);
    } catch (const Failure& failure) {
      const std::string why = fmt::format("no {}: {}", lookout.subject, printable(failure.what()));
      if (lookout.asked_for) throw Failure("{}", why);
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
      yaml_text(options.init.name.empty() ? daemon::default_owner() : options.init.name),
      join(draft_pools(options.init), "\n"));
  policy::parse(text, "the new policy", daemon::schema());
  fmt::print("{}", text);
  return 0;
}

}  // namespace ebb::cli
